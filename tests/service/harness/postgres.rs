use super::{Process, SmallDisk, eventually};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// It makes the cluster unless there is one, and listens on a socket in the folder alone.
const SCRIPT: &str = r#"test -e "$1/data/cluster" || "$0/initdb" -D "$1/data/cluster" -U motes -A trust -E UTF8 --no-locale -N >&2 &&
    exec "$0/postgres" -D "$1/data/cluster" -k "$1" -p 5432 -c listen_addresses= -c shared_buffers=32MB"#;

/// A cluster of its own, in a temporary folder.
pub struct Postgres {
    process: Mutex<Option<Process>>,
    folder: TempDir,
}

fn programs() -> PathBuf {
    let releases = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = releases.map(|release| release.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = debian.chain(std::env::split_paths(&path)).find(|folder| folder.join("initdb").exists());
    found.expect("these tests need PostgreSQL: install Debian's `postgresql`, or put its `initdb` on the PATH")
}

impl Postgres {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("data")).unwrap();
        Self { process: Mutex::default(), folder }
    }

    pub fn start() -> Self {
        let cluster = Self::new();
        cluster.restart();
        cluster
    }

    pub fn restart(&self) {
        let mut command = Command::new("sh");
        // SAFETY: it takes no argument, and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            for path in [self.folder.path(), &self.folder.path().join("data")] {
                std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        self.launch(&mut command);
    }

    pub fn on_small_disk() -> (Self, SmallDisk) {
        let cluster = Self::new();
        let data = cluster.folder.path().join("data");
        let user = [format!("--map-user={NOBODY}"), format!("--map-group={NOBODY}")];
        cluster.launch(SmallDisk::command(&data, 96).arg("unshare").args(user).arg("sh"));
        let disk = SmallDisk::of(cluster.process.lock().unwrap().as_ref().unwrap(), &data);
        (cluster, disk)
    }

    fn launch(&self, shell: &mut Command) {
        let mut process =
            Process::start(shell.args(["-c", SCRIPT]).arg(programs()).arg(self.folder.path()).current_dir("/"));
        eventually("PostgreSQL is ready", || {
            assert_eq!(process.status(), None, "PostgreSQL did not start");
            process.log().contains("ready to accept connections").then_some(())
        });
        *self.process.lock().unwrap() = Some(process);
    }

    /// With no checkpoint, so that the next start recovers from the write-ahead log.
    pub fn crash(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            process.stop(libc::SIGQUIT);
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://motes@localhost:5432/postgres?host={}", self.folder.path().display())
    }

    pub fn query(url: &str, sql: &str) -> String {
        let output = Command::new(programs().join("psql")).args(["-XAtc", sql, url]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
