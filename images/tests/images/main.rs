//! Loaders, archives and downloads, checked against the tools that make and read such files.

mod firmware;
mod initrd;
mod kernels;
mod mirror;
mod support;
mod tiny;
