//! A notebook as one self-contained web page.

use haloscope_report::html::markdown;
use html_escape::{encode_double_quoted_attribute, encode_text};
use serde_json::Value;

use super::{Notebook, joined};

const STYLE: &str = "
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
pre, code { font: 13px/1.4 ui-monospace, monospace; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0.4rem 0; }
.input { background: #8881; border: 1px solid #8884; border-radius: 4px; padding: 0.5rem 0.75rem; margin-top: 1rem; }
.output { padding-left: 0.75rem; }
.output, .prose { overflow-x: auto; overflow-wrap: break-word; }
.stderr, .error { background: #e2483e22; }
table { border-collapse: collapse; }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #8883; }
img { max-width: 100%; height: auto; }
summary { cursor: pointer; }
";

pub fn render(notebook: &Notebook, title: &str) -> String {
    let cells: String = notebook.cells().map(cell).collect();
    // The policy keeps scripts and requests out, whatever a cell displayed.
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{}</title><style>{STYLE}</style></head>\n<body>\n{cells}</body></html>\n",
        encode_text(title)
    )
}

/// The source of each cell of a page, as HTML.
pub fn inputs(page: &str) -> Vec<String> {
    let starts = page.split("<pre class=\"input\">").skip(1);
    starts.filter_map(|rest| Some(rest.split_once("</pre>")?.0.to_owned())).collect()
}

fn preformatted(class: &str, text: &Value) -> String {
    format!(
        "<pre class=\"{}\">{}</pre>\n",
        encode_double_quoted_attribute(class),
        encode_text(&joined(text))
    )
}

fn cell(cell: &Value) -> String {
    if cell["cell_type"] == "markdown" {
        return format!("<div class=\"prose\">{}</div>\n", markdown(&joined(&cell["source"])));
    }
    let outputs: String = cell["outputs"].as_array().into_iter().flatten().map(output).collect();
    let mut input = preformatted("input", &cell["source"]);
    if cell["metadata"]["jupyter"]["source_hidden"] == true {
        let source = joined(&cell["source"]);
        let first = encode_text(source.lines().next().unwrap_or_default());
        input = format!("<details><summary><code>{first}</code></summary>{input}</details>\n");
    }
    format!("{input}<div class=\"output\">{outputs}</div>\n")
}

fn output(output: &Value) -> String {
    let data = &output["data"];
    match output["output_type"].as_str() {
        Some("stream") => {
            preformatted(output["name"].as_str().unwrap_or_default(), &output["text"])
        }
        Some("error") => preformatted("error", &output["evalue"]),
        _ if !data["text/html"].is_null() => joined(&data["text/html"]) + "\n",
        _ if !data["image/png"].is_null() => {
            format!(
                "<img alt=\"\" src=\"data:image/png;base64,{}\">\n",
                encode_double_quoted_attribute(&joined(&data["image/png"]))
            )
        }
        _ => preformatted("text", &data["text/plain"]),
    }
}
