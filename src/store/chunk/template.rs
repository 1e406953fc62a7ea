//! JSON text as a template, which many events share, and the words that fill it in. A template is
//! a format string of Postgres's `format`.

use anyhow::{Context, Result};

/// The fields in which a message that is sent again differs from the last.
const STAMPS: [&str; 3] = ["\"time\"", "\"id\"", "\"snapshot\""];

/// Which words of a text vary.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Varying {
    /// Those with a digit: numbers, times and generated names.
    WithDigits,
    /// Only the values of [`STAMPS`], so that a long message that is repeated is stored once.
    Stamps,
}

/// Returns the template, and adds each word to `line` after a space.
pub(crate) fn split(text: &str, varying: Varying, line: &mut String) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | ':' | '+' | '/');
    let (mut template, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric() || c == '%') {
        template.push_str(&rest[..start]);
        rest = &rest[start..];
        if let Some(after) = rest.strip_prefix('%') {
            template.push_str("%%");
            rest = after;
            continue;
        }
        let (word, after) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
        let varies = match varying {
            Varying::WithDigits => word.bytes().any(|byte| byte.is_ascii_digit()),
            Varying::Stamps => is_after_a_stamp(&template),
        };
        if varies {
            line.extend([" ", word]);
        }
        template.push_str(if varies { "%s" } else { word });
        rest = after;
    }
    template + rest
}

fn is_after_a_stamp(before: &str) -> bool {
    let key = before.trim_end_matches(['"', ' ']).strip_suffix(':');
    key.is_some_and(|key| STAMPS.iter().any(|stamp| key.ends_with(stamp)))
}

pub(crate) fn fill_in<'a>(template: &str, mut words: impl Iterator<Item = &'a str>) -> Result<String> {
    let (mut text, mut rest) = (String::with_capacity(2 * template.len()), template);
    while let Some((before, after)) = rest.split_once('%') {
        let (letter, after) = after.split_at_checked(1).context("a template is cut short")?;
        text.extend([
            before,
            if letter == "%" { letter } else { words.next().context("a word is missing")? },
        ]);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_comes_back(text in r#"("time": ?"?|[%s1a÷ \n":.-]){0,40}"#) {
            for varying in [Varying::WithDigits, Varying::Stamps] {
                let mut line = String::new();
                let template = split(&text, varying, &mut line);
                prop_assert!(!line.contains('\n'));
                prop_assert_eq!(&fill_in(&template, line.split(' ').skip(1)).unwrap(), &text);
            }
        }
    }
}
