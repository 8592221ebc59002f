//! Which of the host's files the ready guest sees.

use std::path::Path;

use anyhow::{Result, ensure};
use sysemu_host::Shares;

use crate::config::LinuxOptions;
use crate::file_set::absolute;

/// Other hosts' programs cannot run in the guest.
const HOST_IS_LIKE_GUEST: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// Whether no overlay can show `path`, so that it must be copied: it lies directly in the root, or on one of the
/// guest's special file systems.
pub fn needs_copy(path: &Path) -> bool {
    let is_awkward = |path: &Path| {
        ["/dev", "/proc", "/sys"].iter().any(|special| path.starts_with(special))
            || !path.is_dir() && (!path.is_file() || path.parent() == Some("/".as_ref()))
    };
    absolute(path).is_ok_and(|path| is_awkward(&path)) || path.canonicalize().is_ok_and(|path| is_awkward(&path))
}

/// The system folders, and what `--include` names.
pub fn shares(options: &LinuxOptions) -> Result<Shares> {
    shares_with_working_folder(options, None, None)
}

/// Those, and what is not hidden in `folder`, but for the `recording` that is being written.
pub fn shares_with_working_folder(
    options: &LinuxOptions,
    folder: Option<&Path>,
    recording: Option<&Path>,
) -> Result<Shares> {
    let mut shares = Shares::default();
    if let Some(root) = options.sysroot.as_deref().or(HOST_IS_LIKE_GUEST.then_some("/".as_ref())) {
        shares.add_system(root)?;
    }
    let is_included =
        |folder: &Path| options.include.iter().any(|it| it.canonicalize().is_ok_and(|it| folder.starts_with(it)));
    if let Some(folder) =
        folder.filter(|folder| folder.parent().is_some() && !needs_copy(folder) && !is_included(folder))
    {
        let real = |path: &Path| Some(absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
        shares.add_working_folder(folder, recording.and_then(real).into_iter().collect())?;
    }
    for path in &options.include {
        let is_root = path.canonicalize().is_ok_and(|real| real.parent().is_none());
        ensure!(!is_root, "--include cannot take the whole of /; name the folders in it that the guest needs");
        if !needs_copy(path) {
            shares.include(path)?;
        }
    }
    Ok(shares)
}
