//! Has a vector and a string in view.

#[inline(never)]
fn count(numbers: Vec<u32>, name: String) -> usize {
    numbers.len() + name.len()
}

fn main() {
    println!("{}", count(vec![1, 2, 3], "three".into()));
}
