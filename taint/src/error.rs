//! What can be wrong with a description of what to track.

/// One label for each bit of a tag byte.
pub(crate) const MAX_LABELS: usize = u8::BITS as usize;

/// A mistake in a list of sources, labels or policies.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TaintError {
    /// The name is not that of a source.
    #[error(
        "unknown taint source {0:?}: use stdin, keyboard, serial, network, radio, adc, adc:ID, file:PATH or symbol:NAME"
    )]
    UnknownSource(String),
    /// `file:` or `symbol:` is followed by nothing.
    #[error("the taint source `{0}:` names nothing: write file:PATH or symbol:NAME")]
    MissingArgument(&'static str),
    /// The label is empty or holds characters that reports could not show.
    #[error("{0:?} is not a taint label: use letters, digits, `-`, `_` and `.`")]
    InvalidLabel(String),
    /// Every bit of the tag byte is taken.
    #[error("no room for the taint label {0:?}: a run has at most {MAX_LABELS} labels, so let some sources share one")]
    TooManyLabels(String),
    /// The name is not that of a policy.
    #[error("unknown taint policy {0:?}: use a list of lookup-table, pointer and zero-output, or none")]
    UnknownPolicy(String),
    /// `none` is listed beside a policy.
    #[error("the taint policy `none` cannot be combined with others: give it alone, or leave it out")]
    NoneAmongPolicies,
}
