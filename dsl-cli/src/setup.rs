//! The command `setup` installs NVIDIA's own wheels of NVRTC where the loader looks for them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use serde_json::json;
use tilewright_cuda::nvrtc::{PATH_VARIABLE, user_folder};

use crate::output::{Failure, Report};
use crate::pip::Pip;

struct Wheel {
    package: &'static str,
    version: &'static str,
    /// SHA-256 of the wheels for Linux on x86-64, Linux on aarch64, and Windows on x86-64.
    hashes: [&'static str; 3],
}

/// NVRTC 13 is to be 13.3 or later, which has NVIDIA's fixes for wrong code. It dropped the
/// architectures before sm_75 and the drivers for CUDA 12, so 12 is installed beside it for those.
const WHEELS: [Wheel; 2] = [
    Wheel {
        package: "nvidia-cuda-nvrtc",
        version: "13.5.79",
        hashes: [
            "6aa9dc4ff34175ec50027965859672e10adeab03aecf8b1cf67ca37b2764b313",
            "f1ce2f4efdd0126986a4f4ad60f105fcc2f28e472b24ba5c34ded3d1d416efdd",
            "2c0103d6359b7e4cc772545e61cc0e0c7eb2cc5c20065bd6439293f20eea969f",
        ],
    },
    Wheel {
        package: "nvidia-cuda-nvrtc-cu12",
        version: "12.9.86",
        hashes: [
            "210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4",
            "096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead",
            "72972ebdcf504d69462d3bcd67e7b81edd25d0fb85a2c46d3ea3517666636349",
        ],
    },
];

const LICENCE: &str = "NVRTC is NVIDIA's, under the licence in each of those folders' \
    `*.dist-info/licenses`. In NVRTC 13's, item 8 of section 1.2, \"Limitations\", forbids \
    reverse engineering, decompiling or disassembling its output in order to translate it for a \
    platform that is not NVIDIA's. Tilewright's emulator, as in `Cuda::emulated` and `emulate`, reads \
    such PTX and runs it on the CPU; judge whether the clause bears on your use of it. `Cpu` and \
    `Sim` use nothing of NVIDIA's.";

pub fn run() -> Result<Report, Failure> {
    use std::env::consts::{ARCH, OS};
    if !matches!((OS, ARCH), ("linux", "x86_64" | "aarch64") | ("windows", "x86_64")) {
        return Err(format!(
            "there is no NVRTC to install for {OS} on {ARCH}; `Cpu` and `Sim` need none"
        )
        .into());
    }
    let root = user_folder().ok_or("this user has no home folder; set HOME")?;
    let blame = |error: io::Error| format!("cannot install into {}: {error}", root.display());
    fs::create_dir_all(&root).map_err(blame)?;
    // Another `setup` waits here, and then finds the work done.
    let lock = File::create(root.with_extension("lock")).map_err(blame)?;
    lock.lock().map_err(blame)?;

    let (mut text, mut entries) = (String::new(), Vec::new());
    for wheel in &WHEELS {
        let (folder, version) = (root.join(wheel.major()), wheel.version);
        let was_there = wheel.is_complete_in(&folder);
        if !was_there {
            // The loader does not look here, so it never sees half a library.
            let staging = root.with_extension("partial");
            let installed = wheel.install(&staging, &folder);
            remove(&staging).map_err(blame)?;
            installed.map_err(|reason| format!("cannot install NVRTC {version}: {reason}"))?;
        }
        let state = if was_there { "was already" } else { "is now" };
        text += &format!("NVRTC {version} {state} installed in {}\n", folder.display());
        entries.push(
            json!({ "nvrtc": version, "folder": folder.to_string_lossy(), "changed": !was_there }),
        );
    }
    if std::env::var_os(PATH_VARIABLE).is_some_and(|paths| !paths.is_empty()) {
        text += &format!("{PATH_VARIABLE} is set; unset it to use these.\n");
    }
    text += &format!("\n{LICENCE}\n");
    Ok(Report::new(text, json!({ "installed": entries, "licence": LICENCE })))
}

impl Wheel {
    fn major(&self) -> &str {
        self.version.split('.').next().unwrap_or(self.version)
    }

    /// Whether this version is in `folder`, with every file at the size that it records.
    fn is_complete_in(&self, folder: &Path) -> bool {
        let info = format!("{}-{}.dist-info", self.package.replace('-', "_"), self.version);
        let Ok(record) = fs::read_to_string(folder.join(info).join("RECORD")) else { return false };
        let sized = record.lines().filter_map(|line| {
            let (path, rest) = line.split_once(',')?;
            Some((path, rest.rsplit(',').next()?.parse::<u64>().ok()?))
        });
        let is_whole =
            |(path, size)| fs::metadata(folder.join(path)).is_ok_and(|it| it.len() == size);
        sized.clone().next().is_some() && sized.into_iter().all(is_whole)
    }

    fn install(&self, staging: &Path, folder: &Path) -> Result<(), String> {
        let pip = Pip::find()?;
        let (requirements, unpacked) = (staging.join("requirements.txt"), staging.join("new"));
        let hashes = self.hashes.map(|hash| format!(" --hash=sha256:{hash}")).concat();
        remove(staging)
            .and_then(|()| fs::create_dir_all(staging))
            .and_then(|()| {
                fs::write(&requirements, format!("{}=={}{hashes}\n", self.package, self.version))
            })
            .map_err(|error| error.to_string())?;
        pip.install(&requirements, &unpacked)?;
        if !self.is_complete_in(&unpacked) {
            return Err("pip reported success, but files are missing".to_owned());
        }
        let set_aside =
            if folder.exists() { fs::rename(folder, staging.join("old")) } else { Ok(()) };
        set_aside.and_then(|()| fs::rename(&unpacked, folder)).map_err(|error| error.to_string())
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
