fn main() {
    println!("cargo::rustc-link-arg-bins=-Tversal.x");
    println!("cargo::rustc-link-arg-bins=--build-id=fast");
}
