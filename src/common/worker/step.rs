//! One step of a ladder.

use super::Worker;
use crate::common::config::Config;
use crate::common::error::Result;

#[derive(Clone)]
pub struct Step {
    pub worker: Worker,
    pub replica: Option<String>,
    pub model: Option<String>,
}

impl Step {
    /// The one that it names, else its worker's default.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref().or(self.worker.default_model())
    }

    /// Reads `WORKER[:auto | :REPLICA | :MODEL]`.
    pub fn parse(text: &str, config: &Config) -> Result<Self> {
        let (name, choice) = text.split_once(':').unwrap_or((text, "auto"));
        let worker = Worker::resolve(name, config)?;
        let takes_models = worker.replicas().is_empty()
            || worker.default_model().is_some()
            || worker.definition.model_args.is_some();
        let (replica, model) = match choice {
            "auto" | "" => (None, None),
            replica if worker.has_replica(replica) => (Some(replica.to_owned()), None),
            model if takes_models => (None, Some(model.to_owned())),
            // Read as a model, a mistyped replica would run on whichever is free.
            other => {
                let hint = format!("to choose models instead, set worker.{name}.default_model");
                return Err(worker.no_such_replica(other).hint(hint));
            }
        };
        Ok(Self { worker, replica, model })
    }
}
