//! What is refused, and where. What is accepted is tested by running it, in `tests/models`.

use super::{Settings, translate};

/// The line that ends in `! here` must be the only one with a problem, which mentions `words`.
fn check(source: &str, words: &str) {
    let lines = crate::syntax::read("a.cuf", source, &|_| None);
    let problems =
        translate(lines, Settings { checked: true, ..Settings::default() }, &|_| None).problems;
    let marked = (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("! here"));
    let lines: Vec<u32> = problems.iter().map(|problem| problem.place.line).collect();
    assert_eq!(lines, marked.map(|(number, _)| number).collect::<Vec<_>>(), "{problems:?}");
    assert!(problems.iter().all(|problem| problem.text.contains(words)), "{problems:?}");
}

fn in_kernel(body: &str) -> String {
    format!(
        "module m\nreal :: h(4)\ncontains\nattributes(global) subroutine k(a)\nreal :: a(*)\n{body}\nend subroutine\nend module"
    )
}

fn in_program(body: &str) -> String {
    format!("{}\nuse m\nuse cudafor\nreal, device :: d(4)\n{body}\nend", in_kernel(""))
}

#[test]
fn what_the_virtual_gpu_lacks_is_refused_by_name() {
    check(&in_kernel("use curand_device ! here"), "curand_device");
    check(&in_kernel("use wmma\ncall wmmaLoadMatrix(s, a(1), 16) ! here"), "wmmaloadmatrix");
    check(&in_kernel("use cooperative_groups\ng = this_cluster() ! here"), "this_cluster");
    check(&in_kernel("a(1) = __hfma(1., 2., 3.) ! here"), "__hfma");
    check(&in_kernel("call k<<<1, 1>>>(a) ! here"), "from device code");
    check(&in_program("i = cudaGraphLaunch(g, 0) ! here"), "cudagraphlaunch");
    check("attributes(global) cluster_dims(2, 1, 1) subroutine k() ! here\nend", "clusters");
}

#[test]
fn malformed_launches_and_directives_are_refused() {
    check(&in_program("call k<<<1>>>(d) ! here\ncall k<<<1, 2>>(d) ! here"), "a launch is written");
    check(&in_program("!$cuf kernel do(2) ! here\ndo i = 1, 2\nd(i) = 0\nend do"), "tight nest");
    check(&in_program("call k<<<*, 32>>>(d) ! here"), "grid_global");
    check(&in_program("!$cuf parallel ! here"), "the only directive");
    check("subroutine s()\nend\ncall s<<<1, 1>>>() ! here\nend", "not a kernel");
    check(&in_program("real, shared :: s(4) ! here"), "only in a kernel");
}

#[test]
fn host_data_is_noticed_wherever_device_code_meets_it() {
    check(&in_kernel("a(1) = h(1) ! here\na(2) = size(h)"), "`h`");
    check(&in_program("call k<<<1, 1>>>(h) ! here\ncall k<<<1, 1>>>(d(2))"), "`h`");
    check(
        &in_program(
            "real :: x\n!$cuf kernel do\ndo i = 1, 4\nd(i) = x\nh(i) = x ! here\nend do\nh = d",
        ),
        "`h`",
    );
}

#[test]
fn the_users_own_names_come_first() {
    check(
        &in_kernel("real :: h(4), ballot(2), cudafy(2)\na(1) = h(1) + ballot(1) + cudafy(1)"),
        "",
    );
    check("module cufft_m\nend\nuse cufft_m\nend", "");
}

#[test]
fn fuzz_sources() {
    let samples = [
        include_str!("../../../../../tests/models/programs/stencil.cuf"),
        include_str!("../../../../../tests/models/programs/groups.cuf"),
        include_str!("../../../../../tests/models/programs/ranking.cuf"),
        include_str!("../../../../../tests/models/programs/bugs.cuf"),
        include_str!("../../../../../tests/models/programs/features.CUF"),
        "# 7 \"b.h\"\n!dir$ ignore_tkr (d) a\ninclude 'c'\n!$cuf kernel do(1) <<<*, 4>>>\n10 do i = 1, 2\nend do",
        "# 4294967295 \"b.h\"\nend",
    ];
    haloscope_fuzz::text(&samples, |text| {
        let lines = crate::syntax::read("a.cuf", text, &|name| Some((name.into(), "x = 1".into())));
        translate(lines, Settings { checked: true, ..Settings::default() }, &|_| None)
    });
}
