//! A header's promises: each constant, type and function, and each field with its place. The types
//! and order of the fields fix a struct's layout on every platform. This reads what cbindgen writes,
//! not C in general.

pub(crate) fn promises(header: &str) -> Vec<String> {
    let lines = header.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
    let (directives, code): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('#'));
    let mut promises = Vec::from_iter(directives.into_iter().filter_map(directive));

    // cbindgen spells a type with or without `struct`, by the order of the declarations.
    let code = code.into_iter().filter(|line| !matches!(*line, "" | "extern \"C\" {" | "}"));
    let code = Vec::from_iter(code).join(" ").replace("struct Vkbuf", "Vkbuf");
    // The mark changes no program's meaning, and a program can turn its warning off.
    let code = code.replace("VKBUF_MUST_CHECK ", "");
    let mut rest = code.as_str();
    while let Some((statement, after)) = rest.split_once(';') {
        rest = after;
        let Some((head, first)) = statement.split_once('{') else {
            promises.push(without_parameter_names(statement.trim()));
            continue;
        };
        let (others, after) = rest.split_once('}').expect("the struct has an end");
        let (tail, after) = after.split_once(';').expect("the struct has an end");
        rest = after;
        let name = format!("{} {{…}} {}", head.trim(), tail.trim());
        let fields = [first].into_iter().chain(others.split(';')).map(str::trim);
        let fields = Vec::from_iter(fields.filter(|field| !field.is_empty()));
        for (index, field) in fields.iter().enumerate() {
            promises.push(format!("{name}, field {index:02}: {field}"));
        }
        if fields[0] != "size_t struct_size" {
            promises.push(format!("{name} has only {} fields", fields.len()));
        }
    }
    promises
}

/// A version's macros and the mark stay, and their values may change.
fn directive(line: &str) -> Option<String> {
    match *Vec::from_iter(line.split(' ')) {
        ["#define", name, ..]
            if name.starts_with("VKBUF_VERSION_") || name == "VKBUF_MUST_CHECK" =>
        {
            Some(format!("#define {name}"))
        }
        ["#define" | "#include", ..] => Some(line.to_owned()),
        _ => None,
    }
}

/// cbindgen names every parameter, so the last word of each is its name.
fn without_parameter_names(statement: &str) -> String {
    let Some((head, list)) = statement.strip_suffix(')').and_then(|text| text.rsplit_once('('))
    else {
        return statement.to_owned();
    };
    let types = list.split(',').map(|parameter| match parameter.trim() {
        "void" => "void",
        named => named.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').trim_end(),
    });
    format!("{head}({})", Vec::from_iter(types).join(", "))
}
