//! A crate's promises: the items that the `public-api` crate lists, under their public paths, and
//! the complete contents of each item to which an addition would break a program.

use std::error::Error;

use public_api::PublicItem;
use public_api::tokens::Token;
use rustdoc_types::{Crate, Id, Item, ItemEnum, Struct, StructKind, VariantKind};

/// `json` is the contents of the file at `path`.
pub(crate) fn promises(path: &str, json: &str) -> Result<Vec<String>, Box<dyn Error>> {
    let documented: Crate = serde_json::from_str(json)?;
    let api = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?;
    let mut promises = Vec::new();
    for public in api.items() {
        let item = &documented.index[&public.id()];
        let parent = public.parent_id().map(|id| &documented.index[&id]);
        if !is_promise(item, parent) {
            continue;
        }
        let signature = signature(public, &item.inner);
        if let Some(members) = closed_members(&documented, item) {
            promises.push(format!("{signature} has only {{{}}}", members.join(", ")));
        }
        // A function may become `const`.
        if signature.starts_with("pub const ") && matches!(item.inner, ItemEnum::Function(_)) {
            promises.push(signature.replacen("const ", "", 1));
        }
        promises.push(signature);
    }
    Ok(promises)
}

fn is_promise(item: &Item, parent: Option<&Item>) -> bool {
    match (&item.inner, parent.map(|parent| &parent.inner)) {
        // A type may gain an auto trait that it lacked, and no program can rely on these two traits.
        (ItemEnum::Impl(block), _) => {
            let name = block.trait_.as_ref().map(|name| name.path.as_str());
            !block.is_negative && !matches!(name, Some("Drop" | "Freeze"))
        }
        // The trait fixes the signatures of its methods.
        (ItemEnum::Function(_), Some(ItemEnum::Impl(block))) => block.trait_.is_none(),
        _ => true,
    }
}

/// The item as text, less what a program cannot see: the names of parameters, whether a type is
/// spelt `Self`, and whether private fields have names.
fn signature(public: &PublicItem, item: &ItemEnum) -> String {
    let mut tokens = &Vec::from_iter(public.tokens())[..];
    let (mut text, mut owner) = (String::new(), None);
    while let [token, rest @ ..] = tokens {
        tokens = rest;
        match (token, rest) {
            (Token::Identifier(_), [Token::Symbol(colon), Token::Whitespace, rest @ ..])
                if owner.is_some() && colon == ":" =>
            {
                tokens = rest;
            }
            (Token::Function(name), _) => {
                owner =
                    text.split_once("fn ").map(|(_, path)| path.trim_end_matches(':').to_owned());
                text.push_str(name);
            }
            _ if token.text() == "Self" => text.push_str(owner.as_deref().unwrap_or("Self")),
            _ => text.push_str(token.text()),
        }
    }
    if let ItemEnum::Struct(Struct { kind: StructKind::Tuple(fields), .. }) = item
        && fields.contains(&None)
    {
        text = text.split('(').next().unwrap_or_default().to_owned();
    }
    text
}

/// The fields, variants or required items, if a program may depend on having named them all.
fn closed_members<'a>(documented: &'a Crate, item: &Item) -> Option<Vec<&'a str>> {
    if item.attrs.iter().any(|attribute| attribute.contains("non_exhaustive")) {
        return None;
    }
    let is_required = |id: &&Id| match &documented.index[id].inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    };
    let members = match &item.inner {
        ItemEnum::Struct(structure) => match &structure.kind {
            StructKind::Plain { fields, has_stripped_fields: false } => fields.clone(),
            StructKind::Unit => Vec::new(),
            // It has private fields, or is a tuple, whose signature shows them all.
            _ => return None,
        },
        ItemEnum::Variant(variant) => match &variant.kind {
            VariantKind::Struct { fields, has_stripped_fields: false } => fields.clone(),
            _ => return None,
        },
        ItemEnum::Enum(choice) if !choice.has_stripped_variants => choice.variants.clone(),
        ItemEnum::Trait(definition) => {
            Vec::from_iter(definition.items.iter().filter(is_required).copied())
        }
        _ => return None,
    };
    let mut names =
        Vec::from_iter(members.iter().filter_map(|id| documented.index[id].name.as_deref()));
    // The order of variants gives their discriminants. Any other order is free.
    if !matches!(item.inner, ItemEnum::Enum(_)) {
        names.sort_unstable();
    }
    Some(names)
}
