//! The text of GDB/MI: reading gdb's records, and quoting the arguments of commands.
//!
//! Tuples become JSON objects and lists become arrays. The names inside a list, as in
//! `stack=[frame={…},frame={…}]`, say nothing and are dropped.

use std::str::FromStr;

use serde_json::{Map, Value};

/// Far beyond anything that gdb writes; it keeps a garbled line from exhausting the stack.
const DEEPEST: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// The answer to the command with this token: `done`, `running`, `error` and so on.
    Result {
        token: Option<u64>,
        class: String,
        fields: Value,
    },
    /// Something that happened: `stopped`, `thread-created` and so on.
    Event {
        class: String,
        fields: Value,
    },
    /// What gdb would print at a terminal. Lines that are not MI count too.
    Console(String),
    /// gdb's warnings and errors.
    Log(String),
    Prompt,
}

pub fn parse(line: &[u8]) -> Record {
    Cursor { rest: line.trim_ascii_end() }
        .record()
        .unwrap_or_else(|| Record::Console(String::from_utf8_lossy(line).into_owned()))
}

/// Makes one argument of any text, which cannot end the command or start another.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            '\0'..' ' => quoted.push_str(&format!("\\{:03o}", letter as u8)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

/// MI has only strings, and leaves out the fields that do not apply.
pub trait Field {
    /// Empty if absent.
    fn text(&self) -> &str;
    /// Empty if absent.
    fn items(&self) -> &[Value];

    fn number<T: FromStr>(&self) -> Option<T> {
        self.text().parse().ok()
    }

    fn address(&self) -> Option<u64> {
        u64::from_str_radix(self.text().strip_prefix("0x")?, 16).ok()
    }
}

impl Field for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    fn record(mut self) -> Option<Record> {
        if self.rest == b"(gdb)" {
            return Some(Record::Prompt);
        }
        let token = self.take_while(|byte| byte.is_ascii_digit()).parse().ok();
        let record = match self.next()? {
            b'~' | b'@' => Record::Console(self.string()?),
            b'&' => Record::Log(self.string()?),
            b'^' => Record::Result { token, class: self.name()?, fields: self.fields()? },
            b'*' | b'=' | b'+' => Record::Event { class: self.name()?, fields: self.fields()? },
            _ => return None,
        };
        self.rest.is_empty().then_some(record)
    }

    fn fields(&mut self) -> Option<Value> {
        let mut fields = Map::new();
        while self.eat(b',') {
            let (name, value) = self.item(0)?;
            fields.insert(name?, value);
        }
        Some(fields.into())
    }

    /// `name=value`, or a bare value.
    fn item(&mut self, depth: usize) -> Option<(Option<String>, Value)> {
        let name = self.name();
        (depth < DEEPEST && (name.is_none() || self.eat(b'='))).then_some(())?;
        let close = match self.rest.first()? {
            b'{' => b'}',
            b'[' => b']',
            _ => return Some((name, self.string()?.into())),
        };
        self.next();
        let mut items = Vec::new();
        while !self.eat(close) {
            (items.is_empty() || self.eat(b',')).then_some(())?;
            items.push(self.item(depth + 1)?);
        }
        // gdb writes a breakpoint's commands as a tuple of bare values.
        let value = if close == b'}' && items.iter().all(|(name, _)| name.is_some()) {
            items.into_iter().filter_map(|(name, value)| Some((name?, value))).collect()
        } else {
            items.into_iter().map(|(_, value)| value).collect()
        };
        Some((name, value))
    }

    fn name(&mut self) -> Option<String> {
        let name = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (!name.is_empty()).then(|| name.to_owned())
    }

    fn string(&mut self) -> Option<String> {
        self.eat(b'"').then_some(())?;
        let mut bytes = Vec::new();
        loop {
            match self.next()? {
                b'"' => return Some(String::from_utf8_lossy(&bytes).into_owned()),
                b'\\' => bytes.push(self.escape()?),
                byte => bytes.push(byte),
            }
        }
    }

    fn escape(&mut self) -> Option<u8> {
        Some(match self.next()? {
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'e' => 0x1b,
            first @ b'0'..=b'3' => {
                let digits = [first, self.next()?, self.next()?];
                u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
            }
            byte => byte,
        })
    }

    /// `wanted` accepts only ASCII.
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        str::from_utf8(taken).unwrap_or_default()
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn names_in_lists_are_dropped() {
        let line = br#"7^done,stack=[frame={level="0",args=[]},frame={script={"a","b"}}]"#;
        let fields = json!({"stack": [{"level": "0", "args": []}, {"script": ["a", "b"]}]});
        assert_eq!(parse(line), Record::Result { token: Some(7), class: "done".into(), fields });
    }

    #[test]
    fn escaped_bytes_are_utf8() {
        let line = br#"~"gr\303\266\303\237e\t\"x\"\377\n""#;
        assert_eq!(parse(line), Record::Console("größe\t\"x\"\u{fffd}\n".into()));
    }

    #[test]
    fn what_is_not_mi_is_console_text() {
        let nested = format!("^done,a={}", "[".repeat(100_000));
        for line in ["total 12\n", "^done,a=", "*stopped,a=\"b\" c", "=", &nested] {
            assert_eq!(parse(line.as_bytes()), Record::Console(line.into()));
        }
    }

    fn write(value: &Value) -> String {
        match value {
            Value::Array(items) => {
                format!("[{}]", items.iter().map(write).collect::<Vec<_>>().join(","))
            }
            Value::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{name}={}", write(value)));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
            }
            _ => quote(value.text()),
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        r#"[\x00-\x20"\\,=\[\]{}0-9aé😀]{0,8}"#.prop_map(Value::from).prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec(("[a-z][a-z_-]{0,5}", inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_reads_back(value in values()) {
            let line = format!("*stopped,it={}\r\n", write(&value));
            let event = Record::Event { class: "stopped".into(), fields: json!({"it": value}) };
            prop_assert_eq!(parse(line.as_bytes()), event);
        }

        #[test]
        fn a_record_cut_short_is_never_misread(value in values(), cut: prop::sample::Index) {
            let (head, body) = ("^done,it=", write(&value));
            let line = [head.as_bytes(), &body.as_bytes()[..cut.index(body.len())]].concat();
            prop_assert!(matches!(parse(&line), Record::Console(_)));
        }

        #[test]
        fn quoted_text_stays_on_one_line(text: String) {
            prop_assert!(!quote(&text).contains(['\n', '\r', '\0']));
            prop_assert_eq!(parse(format!("&{}", quote(&text)).as_bytes()), Record::Log(text));
        }

        #[test]
        fn noise_is_a_record_or_comes_back_whole(line in r#"[0-9^*~&=,"\\\[\]{}a]{0,24}"#) {
            if let (Record::Console(text), false) = (parse(line.as_bytes()), line.contains('~')) {
                prop_assert_eq!(text, line);
            }
        }
    }

    #[test]
    fn fuzz_records() {
        let samples = [
            r#"12^done,stack=[frame={level="0",args=[]},frame={file="a\303\n"}]"#,
            r#"*stopped,reason="exited",a={"b"}"#,
            r#"~"text\t""#,
        ];
        haloscope_fuzz::bytes(&samples, parse);
    }
}
