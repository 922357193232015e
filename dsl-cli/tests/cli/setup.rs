//! `setup`, with no network: a script stands in for pip, or the real pip reads a local folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{command, finish};

/// Unpacks a library of three bytes and logs the requirement. With a file `fail`, it stops halfway.
const PIP: &str = r#"#!/bin/sh
[ "$3" = --version ] && echo "pip 99.0 from here" && exit
while [ $# -gt 0 ]; do
    case $1 in --requirement) list=$2 ;; --target) target=$2 ;; esac
    shift
done
cat "$list" >> log
info=$target/$(sed 's/ .*//; s/-/_/g; s/==/-/' "$list").dist-info
mkdir -p "$info" && printf abc > "$target/library"
[ -e fail ] && exit 3
echo library,sha256=x,3 > "$info/RECORD"
"#;

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        // Another test's child could inherit a file that this process has open for writing, and
        // that would keep the script from running.
        let mut write = Command::new("sh");
        write.args(["-c", "printf %s \"$0\" > python", PIP]).current_dir(home.0.path());
        assert!(write.status().unwrap().success());
        fs::set_permissions(home.path("python"), fs::Permissions::from_mode(0o755)).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn setup(&self, flags: &str) -> Command {
        let mut command = command(self.0.path(), &format!("setup {flags}"));
        command
            .env("XDG_DATA_HOME", self.path("data"))
            .env("TILEWRIGHT_PYTHON", self.path("python"));
        command
    }

    fn requirements(&self) -> Vec<String> {
        fs::read_to_string(self.path("log")).unwrap().lines().map(String::from).collect()
    }

    fn installed(&self) -> Vec<String> {
        names_in(&self.path("data/tilewright/nvrtc"))
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn both_versions_are_installed_once_and_pinned() {
    let home = Home::new();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| finish(&mut home.setup("")).ok());
        }
    });
    assert_eq!(home.installed(), ["12", "13"]);
    assert_eq!(names_in(&home.path("data/tilewright")), ["nvrtc", "nvrtc.lock"]);
    let again = finish(home.setup("--json").env("TILEWRIGHT_PYTHON", "none is needed")).json();
    assert_eq!(again["installed"][0]["changed"], false);
    let requirements = home.requirements();
    assert_eq!(requirements.len(), 2);
    assert!(requirements.iter().all(|line| line.contains("==") && line.contains("--hash=sha256:")));
}

#[test]
fn the_licences_clause_on_other_platforms_is_named() {
    let home = Home::new();
    let text = finish(&mut home.setup("")).ok();
    assert!(
        text.contains("item 8 of section 1.2") && text.contains("reverse engineering"),
        "{text}"
    );
    assert!(text.contains(finish(&mut home.setup("--json")).json()["licence"].as_str().unwrap()));
}

#[test]
fn a_damaged_install_is_repaired() {
    let home = Home::new();
    finish(&mut home.setup("")).ok();
    let library = home.path("data/tilewright/nvrtc/12/library");
    fs::write(&library, "a").unwrap();
    finish(&mut home.setup("")).ok();
    assert_eq!((fs::read(library).unwrap(), home.requirements().len()), (b"abc".into(), 3));
}

#[test]
fn a_failed_install_leaves_nothing() {
    let home = Home::new();
    fs::write(home.path("fail"), "").unwrap();
    finish(&mut home.setup("")).fails_with("cannot install NVRTC 13");
    assert!(home.installed().is_empty() && !home.path("data/tilewright/nvrtc.partial").exists());
}

#[test]
fn what_is_missing_is_named() {
    let home = Home::new();
    finish(home.setup("").env("TILEWRIGHT_PYTHON", home.path("absent")))
        .fails_with("no Python with pip");
    finish(home.setup("").env("XDG_DATA_HOME", home.path("python")))
        .fails_with("cannot install into");
}

#[test]
fn the_real_pip_follows_the_users_settings_and_refuses_a_wrong_hash() {
    let home = Home::new();
    finish(&mut home.setup("")).ok();
    let pinned = home.requirements().remove(0);
    let name = pinned.split(' ').next().unwrap().replace('-', "_").replace("==", "-");
    fs::create_dir(home.path("wheels")).unwrap();
    fs::write(home.path(&format!("wheels/{name}-py3-none-any.whl")), "not NVIDIA's").unwrap();
    fs::remove_dir_all(home.path("data")).unwrap();
    let mut setup = home.setup("");
    setup.env_remove("TILEWRIGHT_PYTHON").env("PIP_NO_INDEX", "1");
    finish(setup.env("PIP_FIND_LINKS", home.path("wheels"))).fails_with("DO NOT MATCH THE HASHES");
    assert!(home.installed().is_empty());
}
