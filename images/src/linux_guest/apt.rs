//! Fetches packages with the host's apt, which knows its proxies and keys, and checks signatures and checksums.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use super::archive::{Archive, KERNEL_PREFIX, fetch_preferred};
use super::error::GuestError;
use super::progress::Progress;
use super::store::Files;
use crate::boot::Kernel;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub fn fetch(
    scratch: &Path,
    is_preferred: &dyn Fn(&Kernel) -> bool,
    progress: &mut dyn FnMut(Progress),
) -> Result<Files, GuestError> {
    let mut apt = Apt { downloads: scratch.join("packages"), options: Vec::new() };
    fs::create_dir(&apt.downloads).map_err(|cause| GuestError::Cache { path: scratch.into(), cause })?;
    match fetch_preferred(&apt, is_preferred, progress) {
        // The host's lists may be absent (as in a container), stale, or for another architecture.
        Err(GuestError::NoSource(_)) => {
            progress(Progress::Searching);
            apt.use_own_lists(scratch).map_err(GuestError::NoSource)?;
            fetch_preferred(&apt, is_preferred, progress)
        }
        fetched => fetched,
    }
}

struct Apt {
    downloads: PathBuf,
    options: Vec<String>,
}

impl Archive for Apt {
    fn kernels(&self) -> Vec<String> {
        self.run("apt-cache", &["pkgnames", KERNEL_PREFIX]).unwrap_or_default().lines().map(String::from).collect()
    }

    fn dependencies(&self, package: &str) -> Vec<String> {
        let listing = self.run("apt-cache", &["depends", &format!("{package}:amd64")]).unwrap_or_default();
        let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        names.map(|name| name.trim_end_matches(":amd64").to_owned()).collect()
    }

    fn download(&self, packages: &[String], progress: &mut dyn FnMut(Progress)) -> Result<Files, GuestError> {
        self.download_with_apt(packages, progress).map_err(GuestError::NoSource)
    }

    fn error(&self, problem: String) -> GuestError {
        GuestError::NoSource(problem)
    }
}

impl Apt {
    /// Updates lists that lie in `scratch`, which needs no root and changes nothing on the host.
    fn use_own_lists(&mut self, scratch: &Path) -> Result<(), String> {
        let (lists, cache, settings) = (scratch.join("lists"), scratch.join("cache"), scratch.join("apt.conf"));
        // The hooks belong to the host's own lists.
        let without_hooks = "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n\
                             #clear APT::Update::Post-Invoke-Success;\n#clear APT::Architectures;\n";
        fs::create_dir_all(lists.join("partial"))
            .and_then(|()| fs::create_dir_all(cache.join("archives/partial")))
            .and_then(|()| fs::write(&settings, without_hooks))
            .map_err(|cause| cause.to_string())?;
        self.options = vec![
            format!("--config-file={}", settings.display()),
            format!("-oDir::State::Lists={}", lists.display()),
            format!("-oDir::Cache={}", cache.display()),
            "-oAPT::Architecture=amd64".into(),
            "-oAcquire::Languages=none".into(),
        ];
        // One broken source fails the update, though the others may have all that we need.
        match self.run("apt-get", &["update"]) {
            Err(cause) if self.kernels().is_empty() => Err(cause),
            _ => Ok(()),
        }
    }

    fn download_with_apt(&self, packages: &[String], progress: &mut dyn FnMut(Progress)) -> Result<Files, String> {
        fs::remove_dir_all(&self.downloads).ok();
        fs::create_dir(&self.downloads).map_err(|cause| cause.to_string())?;
        let packages: Vec<_> = packages.iter().map(|name| format!("{name}:amd64")).collect();
        let arguments: Vec<&str> = ["download"].into_iter().chain(packages.iter().map(String::as_str)).collect();

        // Each line is: 'URI' FILE SIZE CHECKSUM.
        let plan = self.run("apt-get", &[&arguments[..], &["--print-uris"]].concat())?;
        let total = plan.lines().filter_map(|line| line.split(' ').nth(2)?.parse::<u64>().ok()).sum();
        thread::scope(|scope| {
            let download = scope.spawn(|| self.run("apt-get", &arguments));
            while !download.is_finished() {
                let done = self.files().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
                progress(Progress::Downloading { done, total });
                thread::sleep(PROGRESS_INTERVAL);
            }
            download.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        progress(Progress::Downloading { done: total, total });

        let read = |path: PathBuf| fs::read(&path).map(|bytes| (path.display().to_string(), bytes));
        self.files().map(read).collect::<Result<_, _>>().map_err(|cause| cause.to_string())
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.downloads).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Returns what the tool prints, or its last complaint.
    fn run(&self, tool: &str, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(tool);
        command
            .args(&self.options)
            .args(arguments)
            .env("LC_ALL", "C")
            .current_dir(&self.downloads)
            .stdin(Stdio::null());
        let output = command.output().map_err(|cause| format!("{tool} does not run here ({cause})"))?;
        if !output.status.success() {
            let complaints = String::from_utf8_lossy(&output.stderr);
            return Err(format!("{tool} says: {}", complaints.lines().last().unwrap_or("nothing")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
