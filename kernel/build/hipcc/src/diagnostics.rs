//! Joins what clang says in its two passes over a source.

/// The messages of one pass, each with its notes and excerpts, and without the closing count.
fn messages(text: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    let mut includes = String::new();
    for line in text.split_inclusive('\n').filter(|l| !l.contains(" generated when compiling for "))
    {
        if line.starts_with("In file included from ") {
            includes += line;
            continue;
        }
        let is_excerpt = line.starts_with(' ');
        let opens = !is_excerpt && (line.contains("error: ") || line.contains("warning: "));
        let piece = std::mem::take(&mut includes) + line;
        match messages.last_mut() {
            Some(message) if !opens => *message += &piece,
            _ => messages.push(piece),
        }
    }
    messages.into_iter().map(|message| at_include(&message).unwrap_or(message)).collect()
}

/// A header that stands for a missing library is an error where it is included.
fn at_include(message: &str) -> Option<String> {
    let (includes, rest) = message.split_once(": error: \"the virtual GPU ")?;
    let place =
        includes.lines().rev().find_map(|line| line.strip_prefix("In file included from "))?;
    Some(format!("{place}1: error: the virtual GPU {}\n", rest.split('"').next()?))
}

/// The place and severity. The two passes may word one mistake differently.
fn place(message: &str) -> &str {
    let line = message.lines().find(|line| !line.starts_with("In file")).unwrap_or_default();
    let end = ["error: ", "warning: "].iter().find_map(|word| Some(line.find(word)? + word.len()));
    end.filter(|_| !line.starts_with("clang")).map_or(line, |end| &line[..end])
}

/// The host pass's messages, then those that only the device pass has.
pub fn merge(host: &str, device: &str) -> String {
    let host = messages(host);
    let is_new = |message: &String| host.iter().all(|other| place(other) != place(message));
    host.concat() + &messages(device).into_iter().filter(is_new).collect::<String>()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_of_both_passes_is_shown_once() {
        let both = "In file included from a.hip:1:\nb.h:2:3: warning: unused\n    2 | error: x\n";
        let own = "a.hip:9:1: error: no such function\nb.h:1:1: note: near miss\n";
        let host = format!("{both}1 warning generated when compiling for host.\n");
        let device = format!("{both}{own}1 error generated when compiling for gfx942.\n");
        assert_eq!(super::merge(&host, &device), format!("{both}{own}"));
    }

    #[test]
    fn fuzz_messages() {
        let samples = [
            "In file included from a.hip:1:\nb.h:2:3: error: \"the virtual GPU lacks it\"\n  2 | x\nb.h:1:1: warning: y\n",
        ];
        haloscope_fuzz::text(&samples, |text| super::merge(text, samples[0]));
    }
}
