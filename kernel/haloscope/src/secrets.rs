//! Telling secrets by their names.

/// Whether a variable's name suggests that its value must not be shown or stored.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["TOKEN", "SECRET", "PASSW", "CREDENTIAL", "COOKIE", "_KEY", "JWT"]
        .iter()
        .any(|part| name.contains(part))
}
