//! The secrets of an audit, and the inputs of the program that hold them.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use sysemu_session::Frontend;
use sysemu_session::script::Step;

use super::options::AuditConfig;
use super::places::{Given, Places};
use super::secret::{self, MAX_SECRET_BYTES, Value};
use super::template::{Template, has_placeholder};
use super::twin::Twin;
use crate::choices::Via;

/// All that the program is given. Another run differs only in [`secrets`](Self::secrets).
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The values. There are none if the program makes its own key.
    pub secrets: Vec<Vec<u8>>,
    /// Other valid values, if the user has named any.
    pub other_secrets: Vec<Vec<u8>>,
    /// Each way by which a secret comes.
    pub ways: Vec<Via>,
    /// What is given in a file, a variable or a stream.
    pub messages: Vec<Message>,
    /// From `argv[0]` on.
    pub arguments: Vec<Template>,
    /// The text of each of the script's `type` and `send` steps, by what was written there.
    pub typed: HashMap<Vec<u8>, Template>,
}

/// One input that holds secrets.
#[derive(Clone, Debug)]
pub struct Message {
    pub via: Via,
    pub template: Template,
    /// What follows it, untainted.
    pub line_end: &'static [u8],
}

impl Inputs {
    /// Reads the user's secrets and templates, and makes up the secrets that are not given.
    pub fn new(config: &AuditConfig, frontend: &mut dyn Frontend) -> Result<Self> {
        let mut given = Given::read(&config.secrets, config.template.as_deref())?;
        let (mut inputs, mut places) = Self::lay_out(config, &given)?;
        if given.is_empty()
            && places.lacks_value()
            && let Some(piped) = frontend.piped_input(MAX_SECRET_BYTES)?
        {
            given.add_saved(&piped);
            (inputs, places) = Self::lay_out(config, &given)?;
        }
        let values = places.fill(given.values, config.run_options.seed.unwrap_or_default())?;
        for message in inputs.messages.iter_mut() {
            let Some(index) = (0..values.len()).find(|&it| message.template == Template::secret(it)) else { continue };
            match message.via {
                Via::File(_) => message.line_end = values[index].line_end,
                Via::Stdin | Via::Pipe if values[index].is_binary => frontend.remark(&format!(
                    "the secret is not UTF-8 or UTF-16 text, so the program gets exactly its {} bytes",
                    values[index].bytes.len()
                )),
                Via::Stdin | Via::Pipe | Via::Keyboard => message.line_end = b"\n",
                _ => {}
            }
        }
        inputs.secrets = values.into_iter().map(|value| value.bytes).collect();
        for path in &config.other_secrets {
            inputs.other_secrets.push(Value::saved(&secret::read(path)?).bytes);
        }
        inputs.validate()?;
        Ok(inputs)
    }

    /// What `twin` is given.
    pub fn of_twin(&self, twin: &Twin) -> Self {
        let secrets = self.secrets.iter().enumerate().map(|(index, secret)| twin.secret(index, secret)).collect();
        Self { secrets, ..self.clone() }
    }

    /// Finds every place that takes a secret, in the order in which they take the given ones.
    fn lay_out(config: &AuditConfig, given: &Given) -> Result<(Self, Places)> {
        let steps = || config.script.iter().flat_map(|script| &script.lines).map(|line| &line.step);
        let typed =
            || steps().filter_map(|it| if let Step::Type(text) | Step::Send(text) = it { Some(text) } else { None });
        let is_in_script = typed().any(|text| has_placeholder(text));
        let is_in_arguments = config.command.iter().any(|word| has_placeholder(word.as_bytes()));
        let variables = config.program.environment.iter().filter(|it| has_placeholder(it.value.as_bytes()));
        let is_placed = is_in_arguments || variables.clone().next().is_some();
        ensure!(
            is_in_arguments || !config.via.contains(&Via::Argument),
            "with --via argument, one of the program's arguments must hold {{secret}}"
        );

        let mut ways = config.via.clone();
        if ways.is_empty() && (!is_placed || is_in_script || !given.templates.is_empty()) {
            ways.push(Via::Stdin);
        }
        if let [Via::Stdin | Via::Pipe | Via::Keyboard | Via::Network] = ways[..]
            && !(is_placed || is_in_script)
            && given.templates.is_empty()
        {
            ways.resize(given.values.len().max(1), ways[0].clone());
        }
        ways.extend((is_in_arguments && !ways.contains(&Via::Argument)).then_some(Via::Argument));

        let (mut places, mut messages) = (Places::default(), Vec::new());
        let (mut templates, is_only_way) = (given.templates.iter(), config.via.len() == 1);
        let script_enters_all = is_in_script && !steps().any(|step| *step == Step::Secret);
        for via in &ways {
            let template = match via {
                Via::Return(_) => continue,
                Via::Stdin | Via::Pipe | Via::Keyboard if script_enters_all => continue,
                Via::Argument => {
                    config.command.iter().for_each(|word| drop(places.parse(word.as_bytes())));
                    continue;
                }
                Via::File(path) if path.is_file() && !(is_only_way && templates.len() > 0) => places.host_file(path),
                _ => match templates.next() {
                    Some(text) => places.parse(text),
                    None => places.whole(None),
                },
            };
            messages.push(Message { via: via.clone(), template, line_end: b"" });
        }
        ensure!(templates.next().is_none(), "no --via is left to carry the input that holds {{secret}}");
        for variable in variables {
            let via = Via::Environment(variable.name.clone());
            ways.push(via.clone());
            messages.push(Message { via, template: places.parse(variable.value.as_bytes()), line_end: b"" });
        }
        let arguments = config.command.iter().map(|word| places.parse(word.as_bytes())).collect();
        let typed = typed().map(|text| (text.clone(), places.parse(text))).collect();
        ways.dedup();
        Ok((Self { secrets: Vec::new(), other_secrets: Vec::new(), ways, messages, arguments, typed }, places))
    }

    fn validate(&self) -> Result<()> {
        ensure!(!self.secrets.iter().any(Vec::is_empty), "the secret is empty");
        let (own, others) = (&self.secrets, &self.other_secrets);
        ensure!(!others.iter().any(Vec::is_empty), "the secret in --other-secret-file is empty");
        ensure!(others.len() <= own.len().max(1), "--other-secret-file is given more often than there are secrets");
        ensure!(
            others.is_empty() || !own.starts_with(others),
            "--other-secret-file holds the secret itself; it needs another"
        );
        let key_makers = self.ways.iter().filter(|via| matches!(via, Via::Return(_))).count();
        ensure!(key_makers <= 1, "--via return: can be given only once");
        let arguments = self.arguments.iter().map(|template| (&Via::Argument, template));
        for (via, template) in self.messages.iter().map(|it| (&it.via, &it.template)).chain(arguments) {
            for secret in template.secrets().map(|index| &self.secrets[index]) {
                match via {
                    Via::Environment(_) | Via::Argument => {
                        ensure!(!secret.contains(&0), "a variable or an argument cannot hold the secret's zero byte")
                    }
                    Via::Keyboard => {
                        ensure!(secret.is_ascii(), "the secret is not ASCII, so it cannot be typed; use --via stdin")
                    }
                    _ => {}
                }
            }
        }
        for (index, Message { via, .. }) in self.messages.iter().enumerate() {
            let is_repeated = self.messages[..index].iter().any(|earlier| earlier.via == *via);
            ensure!(!(is_repeated && matches!(via, Via::File(_) | Via::Environment(_))), "two secrets come via {via}");
        }
        Ok(())
    }

    /// The ways, for a report: "file:key.pem and stdin".
    pub fn ways_in_words(&self) -> String {
        self.ways.iter().map(Via::to_string).collect::<Vec<_>>().join(" and ")
    }
}
