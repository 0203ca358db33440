//! Answers the kernel's requests.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, anyhow};
use evcxr::{CommandContext, CompilationError, Error, EvalContext};
use haloscope_rust_protocol::{Diagnostic, Event, Failure, Reply, Request, Span};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::{Kernel, relay};

pub fn run() -> Result<()> {
    survive_interrupts()?;
    let kernel = Kernel::open(std::process::id())?;
    let mut relay = Command::new(std::env::current_exe()?);
    relay.arg(relay::ARGUMENT).process_group(0);
    let (context, _) =
        EvalContext::with_subprocess_command(relay).map_err(|error| anyhow!("{error}"))?;
    let mut context = CommandContext::with_eval_context(context);
    kernel.tell(&Event::Done(Reply::default()))?;

    for line in std::io::stdin().lines() {
        let mut reply = Reply::default();
        match serde_json::from_str(&line?)? {
            Request::Run { code } => reply.failure = execute(&mut context, &code, &kernel)?,
            Request::Complete { code, cursor } => {
                reply.completions = context.completions(&code, cursor).ok().map(|found| {
                    let texts = found.completions.into_iter().map(|completion| completion.code);
                    (found.start_offset, texts.collect())
                });
            }
        }
        reply.variables = context.variables_and_types().map(|(name, _)| name.to_owned()).collect();
        reply.items = context.defined_item_names().map(str::to_owned).collect();
        kernel.tell(&Event::Done(reply))?;
    }
    Ok(())
}

/// The kernel stops a compilation by sending SIGINT to this process group. A handler, unlike an ignored
/// signal, does not pass on to cargo.
fn survive_interrupts() -> Result<()> {
    extern "C" fn nothing(_: i32) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(Signal::SIGINT, &action) }?;
    Ok(())
}

fn execute(context: &mut CommandContext, code: &str, kernel: &Kernel) -> Result<Option<Failure>> {
    Ok(match context.execute(code) {
        Ok(outputs) => {
            // What commands such as `:vars` say. The relay has sent what the code showed.
            if !outputs.is_empty() {
                kernel.tell(&Event::Result(outputs.content_by_mime_type.into_iter().collect()))?;
            }
            if let Some(time) = outputs.timing {
                kernel.tell(&Event::Stdout(format!("Took {} ms\n", time.as_millis())))?;
            }
            None
        }
        Err(Error::CompilationErrors(errors)) => {
            let errors = errors.iter().filter(|error| error.level() != "warning");
            Some(Failure::Compilation(errors.map(diagnostic).collect()))
        }
        Err(error) => Some(Failure::Other(error.to_string())),
    })
}

fn diagnostic(error: &CompilationError) -> Diagnostic {
    let mut messages: Vec<_> = error.spanned_messages().iter().collect();
    messages.sort_by_key(|message| !message.is_primary);
    let spans = messages.iter().filter_map(|message| {
        let span = message.span?;
        // evcxr labels a bare span with the whole message.
        let repeats = message.label.ends_with(&error.message());
        Some(Span {
            line: span.start_line,
            column: span.start_column,
            end: (span.end_line == span.start_line).then_some(span.end_column),
            label: if repeats { String::new() } else { message.label.clone() },
        })
    });
    let unplaced = messages.iter().filter(|message| message.span.is_none());
    let help = unplaced
        .map(|message| message.label.clone())
        .chain(error.help())
        .chain(error.evcxr_extra_hint().map(str::to_owned));
    Diagnostic {
        message: error.message().trim_start_matches("error: ").to_owned(),
        code: error.code().map(str::to_owned),
        spans: spans.collect(),
        help: help.collect(),
    }
}
