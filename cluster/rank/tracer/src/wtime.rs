//! MPI's clock, which a second run reads as the first did.

use std::sync::OnceLock;

use haloscope_runtime::readings::Readings;
use haloscope_runtime::symbols;

static READINGS: Readings = Readings::new("wtime", |_| true);

macro_rules! clock {
    ($name:literal) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn symbol() {
        std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym read);
            }

            extern "C" fn read(caller: usize) -> f64 {
                static REAL: OnceLock<Option<usize>> = OnceLock::new();
                let name = || std::ffi::CString::new($name).ok();
                let real = REAL.get_or_init(|| symbols::next(&name()?, Some(caller)));
                // SAFETY: that is its type.
                kept(caller, unsafe { std::mem::transmute::<usize, Clock>(real.unwrap_or(0)) })
            }
        };
    };
}

type Clock = Option<extern "C" fn() -> f64>;

clock!("MPI_Wtime");
clock!("PMPI_Wtime");

fn kept(caller: usize, real: Clock) -> f64 {
    let real = real.expect("a program that calls it has an MPI");
    crate::THREAD.with(|thread| match thread.inside.replace(true) {
        true => real(),
        false => {
            let time = f64::from_bits(READINGS.pass(caller, real().to_bits()));
            thread.inside.set(false);
            time
        }
    })
}
