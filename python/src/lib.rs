//! `sysemu._native`: converts between Python's values and those of the libraries. The package's Python half gives
//! them their public form.

mod commands;
mod cursor;
mod errors;
mod search;

use anyhow::Result;
use pyo3::prelude::*;

/// Does `work` while other Python threads run, and raises its failure as one of `sysemu.errors`.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| errors::exception(py, &error))
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<cursor::Cursor>()?;
    module.add_class::<cursor::Instant>()?;
    module.add_class::<search::Search>()?;
    module.add_function(wrap_pyfunction!(commands::audit, module)?)?;
    module.add_function(wrap_pyfunction!(commands::record, module)?)?;
    module.add_function(wrap_pyfunction!(commands::command, module)?)
}
