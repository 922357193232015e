//! What only the emulated GPU does, and what needs no driver.

use std::fs;

use tilewright::ndarray::prelude::*;
use tilewright::prelude::*;
use tilewright_kernels::saxpy;
use tilewright_test_driver::{Installation, in_child};

use crate::faulty;
use crate::{assert_says, launch};

pub fn a100() -> Cuda {
    Cuda::emulated(Target::A100).unwrap_or_else(|error| panic!("{error}"))
}

fn assert_runs(gpu: &Cuda) {
    let mut y = Array::<f32, _>::ones(4096);
    saxpy(gpu, 2.0, &Array::ones(4096), &mut y).unwrap();
    assert_eq!(y, Array::from_elem(4096, 3.0));
}

#[test]
fn a_hazard_names_the_line_of_rust_and_spoils_nothing() {
    let (gpu, mut y) = (a100(), Array::zeros(100));
    let error = faulty::read_past_the_end(&gpu, &mut y).unwrap_err();
    let Error::Fault { location, message, .. } = &error else { panic!("{error}") };
    assert_eq!(location, faulty::LOCATION);
    assert!(message.contains("out-of-bounds") && message.contains("PTX line"), "{message}");
    assert_eq!((y, gpu.counters()), (Array::zeros(100), None));
    assert_runs(&gpu);
}

#[test]
fn a_launch_is_counted_and_kept_to_its_budget() {
    let gpu = a100();
    assert_runs(&gpu);
    let counters = gpu.counters().unwrap();
    assert_eq!(counters.traffic.global_bytes_read, 2 * 4 * 4096);
    assert_eq!(counters.traffic.global_bytes_written, 4 * 4096);

    let hurried = gpu.clone().with_instruction_budget(counters.instructions / 2);
    let stopped = saxpy(&hurried, 2.0f32, &Array::ones(4096), &mut Array::ones(4096));
    assert_says(stopped, &["`saxpy` failed at", "elementwise.rs", "raise the budget"]);
    assert_runs(&gpu.with_instruction_budget(counters.instructions * 2));
}

#[test]
fn only_a_gpu_can_be_emulated() {
    assert_says(Cuda::emulated(Target::TRAINIUM), &["trainium is not a GPU"]);
}

#[test]
fn a_tensor_from_another_device_is_refused() {
    let (x, mut y) = (a100().zeros(3).unwrap(), Array::zeros(3));
    let parts = ["`x` lives on another device, Cuda(emulated a100)", "download it"];
    assert_says(saxpy(&a100(), 1.0, &x, &mut y), &parts);
    assert_says(saxpy(&Cpu::new(), 1.0, &x, &mut y), &parts);
    assert_says(saxpy(&a100(), 1.0, &Cpu::new().zeros(3).unwrap(), &mut y), &["device, Cpu"]);
}

#[kernel]
fn show(x: &Tensor<i32, 3>, lines: usize) {
    for _b in blocks(0..1) {
        let tile = x.load(whole(3));
        for line in 0..lines {
            println!("> {line}: {tile:3}");
        }
    }
}

#[test]
fn a_kernel_prints_and_says_when_lines_are_lost() {
    let print = || {
        let x = array![1, -20, 300];
        println!();
        show(&Cuda::new(0).unwrap(), &x, 1).unwrap();
        show(&a100(), &x, 100_000).unwrap();
    };
    let Some(printed) = in_child(&Installation::complete(), &[], print) else { return };
    let lines: Vec<&str> = printed.lines().filter(|line| line.starts_with('>')).collect();
    assert_eq!(
        lines[..3],
        ["> 0: [  1, -20, 300]", "> 0: [  1, -20, 300]", "> 1: [  1, -20, 300]"]
    );
    assert!(lines.len() < 100_000 && printed.contains("later lines were lost"));
}

#[test]
fn without_nvrtc_the_error_says_how_to_get_it() {
    let libraries = Installation::complete();
    in_child(&libraries, &[("TILEWRIGHT_NVRTC", &libraries.folder())], || {
        for gpu in [Cuda::emulated(Target::A100), Cuda::new(0)] {
            assert_says(launch(gpu), &["(NVRTC) was not found", "cargo tilewright setup"]);
        }
    });
}

#[test]
fn processes_share_the_cache_and_mend_it() {
    let libraries = Installation::empty();
    let body = || assert_runs(&a100());
    let run = || in_child(&libraries, &[("TILEWRIGHT_CACHE", &libraries.folder())], body);
    let at_once =
        std::thread::scope(|scope| [scope.spawn(run), scope.spawn(run)].map(|it| it.join()));
    let [Some(_), Some(_)] = at_once.map(Result::unwrap) else { return };

    let files = fs::read_dir(libraries.folder().join("cuda")).unwrap();
    let [file] = files.map(|it| it.unwrap().path()).collect::<Vec<_>>().try_into().unwrap();
    let modified = || fs::metadata(&file).unwrap().modified().unwrap();
    let (whole, written) = (fs::read(&file).unwrap(), modified());
    run();
    assert_eq!(modified(), written, "a hit compiles nothing");

    fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    run();
    assert!(fs::read(&file).unwrap().len() > whole.len() / 2);
}
