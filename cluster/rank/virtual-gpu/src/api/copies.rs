//! Copies and fills.

use super::{hip, with};
use crate::error::Result;
use crate::rows::{Rows, Source, Transfer};
use crate::transfer::When::{self, InStream, Now};

const ANY_DIRECTION: u32 = 4;

fn copy(call: &'static str, to: usize, from: usize, bytes: usize, kind: u32, when: When) -> Result {
    copy_rows(call, [to, bytes], [from, bytes], [bytes, 1], kind, when)
}

/// Each side is a start and a pitch.
fn copy_rows(
    call: &'static str,
    to: [usize; 2],
    from: [usize; 2],
    [width, height]: [usize; 2],
    kind: u32,
    when: When,
) -> Result {
    let [to, from] = [to, from].map(|[start, pitch]| Rows { start, pitch });
    with(|runtime| {
        if width != 0 {
            runtime.check_direction(to.start, from.start, kind)?;
        }
        runtime.transfer(call, Transfer { to, from: Source::Rows(from), width, height }, when)
    })
}

fn fill(
    call: &'static str,
    [start, pitch]: [usize; 2],
    byte: i32,
    [width, height]: [usize; 2],
    when: When,
) -> Result {
    let transfer = Transfer {
        to: Rows { start, pitch },
        from: Source::Pattern(byte as u32, 1),
        width,
        height,
    };
    with(|runtime| runtime.transfer(call, transfer, when))
}

fn in_symbol(symbol: usize, offset: usize) -> Result<usize> {
    with(|runtime| {
        let variable = runtime.symbol(symbol)?;
        crate::error::Code::INVALID_VALUE.unless(offset <= variable.bytes)?;
        Ok(variable.address as usize + offset)
    })
}

fn check_peers(devices: [i32; 2]) -> Result {
    with(|runtime| devices.into_iter().try_for_each(|device| runtime.ordinal(device).map(drop)))
}

/// The forms whose direction is in their name.
macro_rules! directed {
    ($($now:ident $later:ident),*) => {$(hip! {
        fn $now(to: usize, from: usize, bytes: usize) {
            copy(stringify!($now), to, from, bytes, ANY_DIRECTION, Now(0))
        }

        fn $later(to: usize, from: usize, bytes: usize, stream: usize) {
            copy(stringify!($later), to, from, bytes, ANY_DIRECTION, InStream(stream))
        }
    })*};
}

directed!(hipMemcpyHtoD hipMemcpyHtoDAsync, hipMemcpyDtoH hipMemcpyDtoHAsync, hipMemcpyDtoD hipMemcpyDtoDAsync);

hip! {
    fn hipMemcpy(to: usize, from: usize, bytes: usize, kind: u32) {
        copy("hipMemcpy", to, from, bytes, kind, Now(0))
    }

    fn hipMemcpyAsync(to: usize, from: usize, bytes: usize, kind: u32, stream: usize) {
        copy("hipMemcpyAsync", to, from, bytes, kind, InStream(stream))
    }

    fn hipMemcpyWithStream(to: usize, from: usize, bytes: usize, kind: u32, stream: usize) {
        copy("hipMemcpyWithStream", to, from, bytes, kind, Now(stream))
    }

    fn hipMemcpyPeer(to: usize, to_device: i32, from: usize, from_device: i32, bytes: usize) {
        check_peers([to_device, from_device])?;
        with(|r| [to_device, from_device].map(|device| r.wait_for_device(device as usize)));
        copy("hipMemcpyPeer", to, from, bytes, ANY_DIRECTION, Now(0))
    }

    fn hipMemcpyPeerAsync(
        to: usize, to_device: i32, from: usize, from_device: i32, bytes: usize, stream: usize,
    ) {
        check_peers([to_device, from_device])?;
        copy("hipMemcpyPeerAsync", to, from, bytes, ANY_DIRECTION, InStream(stream))
    }

    fn hipMemcpy2D(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize,
        width: usize, height: usize, kind: u32,
    ) {
        copy_rows("hipMemcpy2D", [to, to_pitch], [from, from_pitch], [width, height], kind, Now(0))
    }

    fn hipMemcpy2DAsync(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize,
        width: usize, height: usize, kind: u32, stream: usize,
    ) {
        let (to, from) = ([to, to_pitch], [from, from_pitch]);
        copy_rows("hipMemcpy2DAsync", to, from, [width, height], kind, InStream(stream))
    }

    fn hipMemcpyToSymbol(symbol: usize, from: usize, bytes: usize, offset: usize, kind: u32) {
        copy("hipMemcpyToSymbol", in_symbol(symbol, offset)?, from, bytes, kind, Now(0))
    }

    fn hipMemcpyFromSymbol(to: usize, symbol: usize, bytes: usize, offset: usize, kind: u32) {
        copy("hipMemcpyFromSymbol", to, in_symbol(symbol, offset)?, bytes, kind, Now(0))
    }

    fn hipMemcpyToSymbolAsync(
        symbol: usize, from: usize, bytes: usize, offset: usize, kind: u32, stream: usize,
    ) {
        let to = in_symbol(symbol, offset)?;
        copy("hipMemcpyToSymbolAsync", to, from, bytes, kind, InStream(stream))
    }

    fn hipMemcpyFromSymbolAsync(
        to: usize, symbol: usize, bytes: usize, offset: usize, kind: u32, stream: usize,
    ) {
        let from = in_symbol(symbol, offset)?;
        copy("hipMemcpyFromSymbolAsync", to, from, bytes, kind, InStream(stream))
    }

    fn hipMemset(to: usize, byte: i32, bytes: usize) {
        fill("hipMemset", [to, bytes], byte, [bytes, 1], Now(0))
    }

    fn hipMemsetAsync(to: usize, byte: i32, bytes: usize, stream: usize) {
        fill("hipMemsetAsync", [to, bytes], byte, [bytes, 1], InStream(stream))
    }

    fn hipMemset2D(to: usize, pitch: usize, byte: i32, width: usize, height: usize) {
        fill("hipMemset2D", [to, pitch], byte, [width, height], Now(0))
    }

    fn hipMemset2DAsync(
        to: usize, pitch: usize, byte: i32, width: usize, height: usize, stream: usize,
    ) {
        fill("hipMemset2DAsync", [to, pitch], byte, [width, height], InStream(stream))
    }
}
