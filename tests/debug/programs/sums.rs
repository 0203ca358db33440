fn main() {
    let terms = vec![1.0, 2.5];
    println!("{}", terms.iter().sum::<f64>()); // @total
}
