//! Telling from a field's description that it no longer does anything.

use crate::model::text::Pattern;

static RETIRED: Pattern = Pattern::new(
    r"(?i)deprecat|obsolete|no longer|any ?more|this (?:field|option|property|setting|parameter|section) (?:is (?:now )?ignored|has no effect|(?:has been|was|is) removed)",
);
static INERT: Pattern = Pattern::new(
    r"(?i)\b(?:ignored|no longer (?:supported|used|honou?red|respected|(?:has|have) any effect)|not (?:supported|used) any ?more|(?:has|have) no effect|(?:has been|was|is|and) removed|no-?op|is (?:unused|not used))\b",
);
/// What is said of in-tree volumes comes with Kubernetes' own types, and is no news of the operator.
static HEDGED: Pattern = Pattern::new(
    r"(?i)\b(?:if|when|unless|otherwise|except|while|until|once|case|future|may|will be removed|(?:ignored|effect) (?:for|on|by)|in-tree)\b",
);

/// The sentence which says so without a condition.
pub(super) fn says_ignored(description: &str) -> Option<&str> {
    if !RETIRED.is_in(description) {
        return None;
    }
    let sentences = description.split(". ").flat_map(|part| part.split(".\n"));
    sentences.map(|it| it.trim().trim_end_matches('.')).find(|it| INERT.is_in(it) && !HEDGED.is_in(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_statement_counts() {
        for (description, expected) in [
            ("The size. Deprecated: it has no effect.", Some("Deprecated: it has no effect")),
            ("Since 2.0 this option is ignored.\nUse tier.", Some("Since 2.0 this option is ignored")),
            ("Mirrors are no longer supported", Some("Mirrors are no longer supported")),
            ("Deprecated: use tier. It will be removed in 3.0.", None),
            ("Deprecated: use tier. This field is ignored if tier is set.", None),
            ("Deprecated, and will be ignored in a future release.", None),
            ("Unknown keys are ignored. The Pod is removed afterwards.", None),
        ] {
            assert_eq!(says_ignored(description), expected, "{description}");
        }
    }
}
