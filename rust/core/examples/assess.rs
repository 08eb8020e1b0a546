//! Opens a saved model and runs an adaptive test in the terminal, without Python.
//!
//! ```sh
//! cargo run --example assess -- model.json
//! ```

use std::error::Error;
use std::sync::Arc;

use learnspace::assess::{Assessment, Next, Plan, Response, Settings};
use learnspace::model::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("give the path of a saved model")?;
    let model = Arc::new(Model::from_json(&std::fs::read_to_string(path)?)?);
    let design = model.design();

    let mut test = Assessment::new(Plan::new(model.clone(), Settings::default())?, 1);
    let mut lines = std::io::stdin().lines();
    while let Next::Ask(question) = test.next_step() {
        println!("{}: right (y), wrong (n) or skipped (anything else)?", question.item);
        let item = design.item_names.position(&question.item)?;
        let response = match lines.next().ok_or("the input ended before the test")??.trim() {
            "y" => Response::Category(design.items[item].right),
            "n" => Response::Category(0),
            _ => Response::Skipped,
        };
        test.record(question, response)?;
    }
    for (variable, mastery) in design.reported().zip(test.belief().mastery()) {
        println!("{}: {mastery:.3}", design.variable_names[variable]);
    }
    Ok(())
}
