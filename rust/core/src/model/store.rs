//! The saved form of a model: versioned JSON with a checksum. `docs/formats.md` describes it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Design, Model};
use crate::parameters::Space;
use crate::{Error, Result, error::fail};

const FORMAT: &str = "learnspace model";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct File {
    format: String,
    version: u64,
    checksum: String,
    model: Value,
    parameters: BTreeMap<String, Vec<f64>>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Model(format!("cannot open this as a saved model: {cause}"))
}

impl File {
    fn new<'a>(spec: &impl Serialize, values: impl Iterator<Item = (&'a str, f64)>) -> Self {
        let mut parameters = BTreeMap::<String, Vec<f64>>::new();
        for (kind, value) in values {
            parameters.entry(kind.into()).or_default().push(value);
        }
        let model = serde_json::to_value(spec).expect("specs have text keys");
        let mut file = Self {
            format: FORMAT.into(),
            version: VERSION,
            checksum: String::new(),
            model,
            parameters,
        };
        file.checksum = file.digest();
        file
    }

    fn digest(&self) -> String {
        checksum(&(&self.model, &self.parameters))
    }
}

/// Of JSON with sorted keys and no spaces, so that laying a file out anew is no edit.
pub(crate) fn checksum(content: &impl Serialize) -> String {
    format!(
        "{:032x}",
        xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(content).expect("the keys are text"))
    )
}

/// Says why `text` is not JSON of the given format in a version up to `latest`.
pub(crate) fn check_header(
    text: &str,
    expected: &str,
    latest: u64,
) -> std::result::Result<(), String> {
    #[derive(Deserialize)]
    struct Header {
        format: String,
        version: u64,
    }
    match serde_json::from_str(text)
        .map_err(|error| format!("it is cut short or of another kind ({error})"))?
    {
        Header { format, version } if format != expected || version == 0 => {
            Err(format!("its format is {format:?}, version {version}"))
        }
        Header { version, .. } if version > latest => Err(format!(
            "it has the newer format version {version}, and this release reads up to {latest}; \
             upgrade learnspace"
        )),
        _ => Ok(()),
    }
}

/// The saved form of any model, from its spec and its parameters.
pub fn write(spec: &impl Serialize, space: &Space, values: &[f64]) -> String {
    write_kinds(spec, kinds(space).zip(values.iter().copied()))
}

/// The same from each parameter's kind and value.
pub fn write_kinds<'a>(
    spec: &impl Serialize,
    values: impl Iterator<Item = (&'a str, f64)>,
) -> String {
    serde_json::to_string(&File::new(spec, values)).expect("values have text keys")
}

fn kinds(space: &Space) -> impl Iterator<Item = &str> {
    space.parameters().iter().map(|parameter| parameter.label.stored_kind())
}

/// A saved model whose version and checksum are good.
pub struct Saved(File);

impl Saved {
    /// Refuses text that is cut short, edited, or from a later version.
    pub fn read(text: &str) -> Result<Self> {
        check_header(text, FORMAT, VERSION).map_err(damaged)?;
        let file: File = serde_json::from_str(text).map_err(damaged)?;
        if file.checksum != file.digest() {
            fail!(
                Model,
                "this saved model was edited or damaged: its checksum does not match. Build a \
                 changed model in code and save that"
            );
        }
        Ok(Self(file))
    }

    /// The kind of model, such as `blim`.
    pub fn kind(&self) -> &str {
        self.0.model.as_object().and_then(|model| model.keys().next()).map_or("", String::as_str)
    }

    /// The model's spec.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0.model).map_err(damaged)
    }

    /// The values of the parameters of `space`, which the spec has compiled to.
    pub fn values(&self, space: &Space) -> Result<Vec<f64>> {
        self.values_of(kinds(space))
    }

    /// The values of parameters of these kinds.
    pub fn values_of<'a>(&self, kinds: impl Iterator<Item = &'a str>) -> Result<Vec<f64>> {
        let mut left: BTreeMap<_, _> =
            self.0.parameters.iter().map(|(kind, values)| (kind.as_str(), values.iter())).collect();
        let values = kinds.map(|kind| left.get_mut(kind)?.next().copied());
        let values: Option<Vec<_>> = values.collect();
        values
            .filter(|_| left.values().all(|rest| rest.len() == 0))
            .ok_or_else(|| damaged("its parameters do not fit its model"))
    }

    /// The model, if it is a BLIM or a network.
    pub fn model(&self) -> Result<Model> {
        let design = Design::new(self.spec()?)?;
        let model = Model::with_values(design.clone(), self.values(&design.space)?)?;
        model.fingerprint.get_or_init(|| self.0.checksum.clone());
        Ok(model)
    }
}

impl Model {
    /// The saved form, exact to the bit.
    pub fn to_json(&self) -> String {
        write(&self.design.spec, &self.design.space, &self.values)
    }

    /// Opens what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        Saved::read(text)?.model()
    }

    /// The saved form's checksum, which tells this model from any other.
    pub fn fingerprint(&self) -> &str {
        let values = kinds(&self.design.space).zip(self.values.iter().copied());
        self.fingerprint.get_or_init(|| File::new(&self.design.spec, values).checksum)
    }
}
