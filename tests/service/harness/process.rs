use super::eventually;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::NamedTempFile;

/// With none of the caller's settings for the service.
pub fn motes() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_motes"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("MOTES_")) {
        command.env_remove(name);
    }
    command
}

/// Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?} does not start: {error}")), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn first_line(&mut self) -> String {
        BufReader::new(self.child.stdout.as_mut().unwrap()).lines().next().transpose().unwrap().unwrap_or_default()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("the log says `{text}`"), || self.log().contains(text).then_some(()));
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: it takes no pointer, and the child keeps its id until we wait for it.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0);
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn stop(&mut self, signal: i32) -> ExitStatus {
        self.signal(signal);
        eventually("the process ends", || self.status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- the end of a log:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

/// A small file system over a folder, which only one process and its children see, and which goes when they do.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Its further arguments are the program to run there.
    pub fn command(folder: &Path, mebibytes: u32) -> Command {
        let script = format!(r#"mount -t tmpfs -o size={mebibytes}m,mode=700 tmpfs "$0" && exec "$@""#);
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(folder);
        command
    }

    pub fn of(process: &Process, folder: &Path) -> Self {
        Self(format!("/proc/{}/root{}", process.id(), folder.display()).into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn fill(&self) {
        let mut ballast = std::fs::File::create(self.0.join("ballast")).unwrap();
        // With a bound, in case this is not the small disk.
        let error = (0..1 << 16).find_map(|_| ballast.write_all(&[0; 4096]).err());
        assert_eq!(error.map(|error| error.kind()), Some(std::io::ErrorKind::StorageFull));
    }

    pub fn free(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}
