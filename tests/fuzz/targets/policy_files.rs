//! Any text as a policy file. Nothing may panic, and what `check` takes, the server must take.

#![no_main]

use std::path::Path;

use evenkeel::core::input::Message;
use evenkeel::core::policy::Policy;
use evenkeel::core::time::Timestamp;
use evenkeel::files::Documents;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(documents) = Documents::parse(Path::new("fuzz"), text.into()) else { return };
    let _ = documents.each_item(|written| {
        let subject = format!("policy.{}", Policy::from_value(written)?.name());
        Message::new(subject, written.to_string(), Timestamp::EPOCH).parse().expect("checked, and rejected");
        Ok(())
    });
});
