//! The ways in which a sample is damaged.

use std::ops::Range;

use fastrand::Rng;

const EDGES: &str = "0 -1 255 65536 2147483647 2147483648 4294967295 4294967296 9223372036854775807 \
    -9223372036854775808 18446744073709551615 99999999999999999999999 1e308 1e-400 nan";
/// Signs of every grammar, and characters whose length changes with their case.
const LETTERS: &str =
    "()[]{}<>\"'`\\,;:=+-*/%&|!?#@$._ \t\r\n\0éßİ²€😀\u{a0}\u{2013}\u{201c}\u{2019}\u{feff}";
const BRACKETS: [[u8; 2]; 4] = [*b"()", *b"[]", *b"{}", *b"<>"];
/// Enough to exhaust a thread's stack where recursion has no bound.
const MOST_REPEATS: usize = 10_000;
const LONGEST: usize = 100_000;

/// The input of a case, which depends on nothing but its number and the samples.
pub fn case(samples: &[&[u8]], number: u64) -> Vec<u8> {
    if let Some(whole) = samples.get(number as usize) {
        return whole.to_vec();
    }
    let mut random = Rng::with_seed(number);
    let mut input = pick(samples, &mut random).to_vec();
    for _ in 0..pick(&[1, 1, 2, 3, 6], &mut random) {
        let (place, replacement) = change(&input, pick(samples, &mut random), &mut random);
        if input.len() + replacement.len() <= LONGEST {
            input.splice(place, replacement);
        }
    }
    input
}

/// A part of `input`, and what replaces it.
fn change(input: &[u8], other: &[u8], random: &mut Rng) -> (Range<usize>, Vec<u8>) {
    let place = piece(input, random);
    let (at, here) = (place.start, &input[place.clone()]);
    let times = if random.u8(..25) == 0 { MOST_REPEATS } else { pick(&[2, 3, 40, 300], random) };
    match random.u8(..16) {
        0..=2 => (place, Vec::new()),
        3 => (at..input.len(), Vec::new()),
        4 | 5 => (place, other[piece(other, random)].to_vec()),
        6 | 7 => (at..at, other[piece(other, random)].to_vec()),
        8 | 9 => {
            let letter = pick(&Vec::from_iter(LETTERS.chars()), random);
            (if random.bool() { place } else { at..at }, letter.to_string().into())
        }
        10 | 11 => {
            let digit = (at..input.len()).find(|&at| input[at].is_ascii_digit()).unwrap_or(at);
            let edge = pick(&Vec::from_iter(EDGES.split(' ')), random);
            (around(input, digit, |byte| byte.is_ascii_digit()), edge.into())
        }
        12 => (place, here.repeat(times)),
        13 => nest(input, at, times).unwrap_or((place, here.to_ascii_uppercase())),
        // A binary field, which keeps its length.
        _ => {
            let length = pick(&[1, 1, 2, 4, 8], random).min(input.len() - at);
            (at..at + length, vec![pick(&[0, 1, 0x7f, 0xff, random.u8(..)], random); length])
        }
    }
}

/// A few bytes, a word or a line.
fn piece(input: &[u8], random: &mut Rng) -> Range<usize> {
    let at = random.usize(..=input.len());
    match random.u8(..3) {
        0 => at..input.len().min(at + random.usize(1..8)),
        1 => around(input, at, |byte| byte.is_ascii_alphanumeric()),
        _ => {
            let line = around(input, at, |byte| byte != b'\n');
            line.start..input.len().min(line.end + 1)
        }
    }
}

fn around(input: &[u8], at: usize, belongs: fn(u8) -> bool) -> Range<usize> {
    let before = input[..at].iter().rev().take_while(|&&byte| belongs(byte)).count();
    at - before..at + input[at..].iter().take_while(|&&byte| belongs(byte)).count()
}

/// Puts the next bracket, and the name before it, inside itself.
fn nest(input: &[u8], from: usize, times: usize) -> Option<(Range<usize>, Vec<u8>)> {
    let (open, [_, closer]) = (from..input.len())
        .find_map(|at| Some((at, BRACKETS.into_iter().find(|pair| pair[0] == input[at])?)))?;
    let close = (open..input.len()).find(|&at| input[at] == closer)?;
    let name = around(input, open, |byte| byte.is_ascii_alphanumeric() || byte == b':').start;
    let parts = [input[name..=open].repeat(times), input[name..close].into(), vec![closer; times]];
    Some((name..close, parts.concat()))
}

fn pick<T: Copy>(choices: &[T], random: &mut Rng) -> T {
    choices[random.usize(..choices.len())]
}
