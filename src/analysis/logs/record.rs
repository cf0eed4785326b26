//! What one record of an operator's log says, in whichever framework's format.

use super::records::without_colours;
use crate::model::refusal::{Named, Refusal, Unescaped, masked};
use crate::model::text::{Pattern, shortened};

/// How much of a record is searched for its frame, which is at its start or its end.
pub(super) const FRAME: usize = 1536;
const MAX_WORDS: usize = 400;
const MAX_TAGS: usize = 12;

pub(super) static KLOG: Pattern =
    Pattern::new(r"^(?<level>[IWEF])(?<month>\d\d)(?<day>\d\d) (?<clock>\d\d:\d\d:\d\d)(?:\.(?<fraction>\d{1,9}))?");
static LEVEL: Pattern = Pattern::new(
    r#"^(?<crash>panic: |fatal error: |flag provided but not defined)|^\[(?<letter>[DIWEC]) \d|(?i:\b(?:level|severity|levelname|lvl))\\*"?[=:] ?\\*"?(?<keyed>[A-Za-z]+)|^[^\n]{0,80}?\b(?<bare>ERRO|WARN|INFO|DEBU|TRACE|FATA|SEVERE|CRITICAL|PANIC|(?:Error|ERR|WRN|INF|DBG|FTL)\b)"#,
);

/// A name, or pino's and bunyan's number. klog and logr give a verbosity to all but an error.
static JSON_LEVEL: [Pattern; 3] = [
    Pattern::new(r#""(?:level|severity|levelname|lvl)": ?(?:"(?<keyed>[A-Za-z]+)|(?<level>[1-6])0\b)"#),
    Pattern::new(r#""(?<level>v)": ?\d|"le(?<keyed>v)el": ?\d"#),
    Pattern::new(r#"^\{"(?:ts|logger)":.*, ?"(?<level>err)(?:or)?": ?["{]"#),
];

static KIND: Pattern = Pattern::new(
    r#"(?:controllerKind|reconciler kind|resource\.kind|ObjectReference\{Kind)"?[=:] ?"?(?<kind>[A-Z]\w+)"#,
);
/// From the most telling to the least.
static RESOURCE: [Pattern; 10] = [
    // kopf's prefix, after which the words may name anything.
    Pattern::new(r"^[^\n]{0,80}\] \[(?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]+)\] "),
    // Java Operator SDK.
    Pattern::new(r"ResourceID\{name='(?<name>[^']+)', namespace='(?<namespace>[^']*)'"),
    // Strimzi.
    Pattern::new(r"\b(?<kind>[A-Z]\w+)\((?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]+)\)"),
    // kube-rs.
    Pattern::new(r"object\.ref\S*?=(?<kind>[A-Z]\w+)\.[\w.]+/(?<name>[a-z0-9.-]+)\.(?<namespace>[a-z0-9-]+)"),
    // controller-runtime, and whoever else logs both as fields.
    Pattern::new(
        r#"(?:^|[\s{,"])(?:Request\.)?[Nn]ame"?[=:] ?"?(?<name>[a-z0-9][a-z0-9.-]*)"?,? ?"?(?:Request\.)?[Nn]amespace"?[=:] ?"?(?<namespace>[a-z0-9-]*)"#,
    ),
    // A key that is logged as a struct.
    Pattern::new(r#"\{"?[Nn]amespace"?: ?"(?<namespace>[a-z0-9-]*)", ?"?[Nn]ame"?: ?"(?<name>[a-z0-9][a-z0-9.-]*)""#),
    // A work queue's key.
    Pattern::new(
        r#"(?:\] \[|\) \[|\w \[|(?i:key|request|resource|object|obj|name|cluster|instance|sync\w*|reconcil\w*)"?[=: ] ?["']?)(?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]*[a-z0-9])(?:[\]"',\s:]|$)"#,
    ),
    Pattern::new(
        r#"(?:^|[\s{,])"?(?:Request\.Name|resource\.name|name|cluster|instance|resource|cr)"?(?:=|: ?")"?(?<name>[a-z0-9][a-z0-9.-]*)(?:["\s,]|$)"#,
    ),
    Pattern::new(r#"\b[A-Za-z]+"?[=:] ?"(?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]+)""#),
    // Not a host's name, which has more parts or a port.
    Pattern::new(r"\b(?i:cluster|instance) (?<namespace>[a-z][a-z0-9-]*)\.(?<name>[a-z0-9][a-z0-9-]*)(?:[\s,]|: |$)"),
];
static IN_NAMESPACE: Pattern = Pattern::new(r"\bin namespace (?<namespace>[a-z0-9-]*[a-z0-9])(?:[\s,:.]|$)");
/// A field whose value may be an object's name, alone or joined to its namespace.
static NAMING_FIELD: Pattern =
    Pattern::new(r#"[\s{,]"?(?<key>[A-Za-z_]{4,32})(?:=|": *")"?(?<value>[a-z][a-z0-9./_-]*[a-z0-9])(?:[\s",@}]|$)"#);
/// Fields that name no object, or that differ between the repeats of one error.
static OTHER_FIELD: Pattern = Pattern::new(r"(?i)^(?:level|logger|caller|source|message|error|reason|time)$|id$");
/// kopf runs several handlers for a resource, and each fails and succeeds by itself.
static STEP: Pattern =
    Pattern::new(r"(?:Handler|Timer|Daemon) (?<step>'[^'\s]+') (?:(?<done>succeeded)|failed[\w ]*: )");
static VERSION: Pattern = Pattern::new(r"^v\d+(?:(?:alpha|beta)\d+)?$");
static NAMESPACE: Pattern = Pattern::new(r#"[Nn]amespace"?(?:=|: ?")"?(?<namespace>[a-z0-9-]+)"#);

/// The fields in which structured logs say what went wrong.
static SAID: Pattern = Pattern::new(r#"[\s{,"](?:msg|message|error|err)"?[=:] ?"(?<words>(?:[^"\\]|\\.)+)""#);
/// The time, level, logger and thread before the words of a plain line.
static HEAD: Pattern = Pattern::new(
    r"^(?:(?:[IWEF]\d{4}|\[[DIWEC]) [^\]\n]*\]|[^\n]{0,80}?\b(?:ERROR?|ERR|FATAL?|FTL|SEVERE|CRITICAL|WARN(?:ING)?|WRN|INFO?|DEBUG|DBG)\b\s*\]?:?)(?:\s*(?:\[[^\]\n]*\]|\([^)\n]*\)))*",
);
/// The cause on a later line: an exception, or the end of a sentence.
static EXCEPTION: Pattern = Pattern::new(
    r"\n(?:Caused by: )?(?:[\w.$]*(?:Error|Exception)|HTTP response body): (?<words>[^\n]*)|:\n(?<next>\S[^\n]*)",
);

/// Ansible's own record only says that a task failed. Why is in the task's result, below it.
static TASK_RESULT: Pattern = Pattern::new(r#"\n(?:fatal|failed): \[(?s:.*?)"msg": "(?<words>(?:[^"\\]|\\.)+)""#);

/// The words in which a reason is given for not going on.
static TELLS_A_REASON: Pattern = Pattern::new(
    "(?:[Ww]ait(?:ing|s)? (?:for|on|until)|[Ss]kip(?:ping|ped)|[Cc]an(?:not|'t)|[Uu]nable to|[Cc]ould(?: not|n't)|[Ff]ailed\
    |[Nn]ot (?:yet|ready|healthy|allowed|permitted|supported|safe|enough)|[Ww](?:ill not|on't)|[Rr]efus|[Rr]eject|[Ii]gnoring|[Bb]locked\
    |[Pp]ostpon|[Dd]eferr|[Dd]elaying|[Hh]olding|[Ii]nvalid|[Uu]nsupported|[Ii]nsufficient|[Mm]issing|[Tt]erminated|does(?: not|n't) (?:exist|match))",
);

/// Whether words that are no error may yet say why an operator does not go on.
pub fn tells_a_reason(words: &str) -> bool {
    TELLS_A_REASON.is_in(words)
}

/// These three are literals only, so that they run at the speed of memory.
static MAY_BE_REMARK: Pattern = Pattern::new(
    "ait |aits |aiting|kipp|annot |an't|nable to|ould not|ouldn't|ailed|ot yet|ot ready|ot healthy|ot allowed|ot permitted\
    |ot supported|ot safe|ot enough|ill not|on't|efus|eject|gnoring|locked|ostpon|eferr|elaying|olding|nvalid\
    |nsupported|nsufficient|issing|erminated|not exist|not match|oesn't",
);
static MAY_BE_ERROR: Pattern = Pattern::new(
    r#"rror|ERR|SEVERE|CRITICAL|fatal|FATA|FTL|panic|PANIC|not defined|" not found|"err":|"level": ?[56]0"#,
);
static MAY_BE_SUCCESS: Pattern = Pattern::new("econciled|uccess|ucceeded|up.to.date|othing to do|inished|omplete");
/// The success of a whole reconcile. One step's success says nothing of the next step.
static SUCCESS: Pattern = Pattern::new(
    r#"(?ix) \breconciled(?:\ successfully)?[.!]?(?:["\t]|\ [\[{]|\ \w+=|$) | success\w*\ (?:reconcil|sync)\w*(?:["\t]|\ ['\[{"]|\ \S+/|\ \w+=|$)
    | reconcil\w*\ (?:was\ |completed?\ |finished\ )?succe | [1-9]\d*\ succeeded;\ 0\ failed | nothing\ to\ do | (?:all\ \w+\ are|everything\ is)\ up.to.date
    | (?<weak>reconcil\w*\ (?:is\ )?(?:complete|finished) | (?:finished|completed)\ reconcil)"#,
);
static FAILURE: Pattern =
    Pattern::new(r#"(?i)\b(?:not|never) (?:yet |be )?reconciled|unsuccess|\berr(?:or)?"?[=:] ?"[^"]"#);

/// Errors often quote the URL of a database, and a finding's words end up in tickets.
fn without_password(word: &str) -> String {
    static LOGIN: Pattern = Pattern::new(r"(?<user>://[^/:@]*:)[^/]*@");
    LOGIN.first(word).map_or_else(
        || word.to_owned(),
        |found| format!("{}{}…@{}", found.before(), found.get("user").unwrap_or_default(), found.after()),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

/// How sure a record is that a reconcile went through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Success {
    Stated,
    /// "Finished", which many operators also log straight after a failure.
    Ended,
}

/// One line of a log with the lines that continue it.
#[derive(Clone, Copy, Debug)]
pub struct LogRecord<'a> {
    pub text: &'a str,
    /// The kubelet's timestamp, or empty.
    pub(super) stamp: &'a str,
}

impl LogRecord<'_> {
    /// A text in the place of this record in its log.
    pub fn line(&self, text: &str) -> String {
        if self.stamp.is_empty() { format!("{text}\n") } else { format!("{} {text}\n", self.stamp) }
    }

    pub fn level(&self) -> Option<Level> {
        let json = self.text.lines().next().filter(|line| line.starts_with("{\""));
        let frame = self.frame();
        let in_json = json.and_then(|line| JSON_LEVEL.iter().find_map(|pattern| pattern.first(line)));
        let found = in_json.or_else(|| KLOG.first(&frame)).or_else(|| LEVEL.first(&frame))?;
        let word = ["level", "crash", "letter", "keyed", "bare"].iter().find_map(|group| found.get(group))?;
        match word.bytes().next()?.to_ascii_uppercase() {
            b'E' | b'F' | b'S' | b'C' | b'P' | b'5' | b'6' => Some(Level::Error),
            b'W' | b'4' => Some(Level::Warning),
            b'I' | b'V' | b'3' => Some(Level::Info),
            _ => Some(Level::Debug),
        }
    }

    /// The resource that was being reconciled, as far as the record names it.
    pub fn about(&self) -> Named {
        let frame = self.frame();
        let plain = Unescaped::new(&frame);
        let text = plain.as_str();
        // `apps/v1` looks like a namespace and a name.
        // The lines below the first may quote the server, which names the child.
        let parts = text.split_once('\n').map(|(first, _)| first).into_iter().chain([text]);
        let named = parts
            .flat_map(|part| RESOURCE.iter().flat_map(move |pattern| pattern.all(part)))
            // bunyan starts each record with the names of the program and of its host.
            .filter(|found| !found.after().starts_with(",\"hostname\""))
            .find(|found| found.get("name").is_some_and(|name| !VERSION.is_in(name)));
        let Some(found) = named else {
            return Named {
                namespace: IN_NAMESPACE.first(text).and_then(|it| it.owned("namespace")),
                ..Named::default()
            };
        };
        Named {
            kind: found.owned("kind").or_else(|| KIND.first(text)?.owned("kind")),
            namespace: found.owned("namespace").or_else(|| NAMESPACE.first(text)?.owned("namespace")),
            name: found.owned("name"),
            ..Named::default()
        }
    }

    /// What tells an error from another in the same words: the step that failed and, if the record does not name its
    /// resource in a known way, the fields that may. Each is `key=value`, and they are sorted.
    pub(super) fn tags(&self, about: &Named) -> String {
        let frame = self.frame();
        let line = frame.lines().next().unwrap_or_default();
        let mut tags = Vec::from_iter(STEP.first(line).and_then(|found| found.owned("step")));
        if about.name.is_none() {
            // One field's end is the next one's start.
            let spaced = line.replace(' ', "  ").replace(',', ",,");
            let fields = NAMING_FIELD.all(&spaced).filter_map(|found| {
                let key = found.get("key").filter(|key| !OTHER_FIELD.is_in(key))?;
                Some(format!("{key}={}", found.get("value")?))
            });
            tags.extend(fields.take(MAX_TAGS));
        }
        tags.sort();
        tags.join(" ")
    }

    /// The step that it says has succeeded, in quotes.
    pub(super) fn finished_step(&self) -> Option<String> {
        STEP.first(&self.frame()).filter(|found| found.get("done").is_some())?.owned("step")
    }

    /// Whether it may give a reason, though it is no error.
    pub(super) fn may_be_remark(&self) -> bool {
        MAY_BE_REMARK.is_in(self.text)
    }

    /// A quick test: false means that it holds neither a refusal nor another error.
    pub(super) fn may_be_error(&self) -> bool {
        self.text.starts_with(['E', 'F'])
            || self.text.starts_with("[E ")
            || Refusal::may_be_in(self.text.as_bytes())
            || MAY_BE_ERROR.is_in(self.text)
    }

    pub fn is_error(&self) -> bool {
        // Ansible logs a task that is allowed to fail like any other.
        if !self.may_be_error() || self.text.contains("\n...ignoring") {
            return false;
        }
        // A pasted error has no level. At lower levels, operators log "not found" whenever they are about to create.
        self.level().map_or_else(|| self.text.contains("\" not found"), |level| level == Level::Error)
    }

    /// What an error says went wrong, on one line and without Secret values.
    pub(super) fn words(&self) -> String {
        let text = masked(self.text);
        let line = text.lines().next().unwrap_or_default();
        let mut parts: Vec<_> = SAID.all(line).filter_map(|found| found.get("words")).take(3).collect();
        let plain = HEAD.first(line).map_or(line, |head| head.after());
        // klog and zerolog put the message before the fields, without a name.
        let lead = SAID.first(plain).map(|said| said.before().trim().trim_matches('"'));
        match (STEP.first(plain), lead) {
            (Some(step), _) if !line.starts_with('{') => parts = vec![step.after()],
            _ if parts.is_empty() => parts.push(plain),
            (_, Some(lead)) if !lead.is_empty() && !lead.contains(['=', '{', '\t', '"']) => parts.insert(0, lead),
            _ => {}
        }
        let cause = TASK_RESULT.first(&text).or_else(|| EXCEPTION.all(&text).last());
        let cause = cause.and_then(|found| found.get("words").or(found.get("next")));
        parts.extend(cause.filter(|cause| !line.contains(cause)));
        let plain = Unescaped::new(&parts.join(": "));
        let words: Vec<_> = plain.as_str().split_whitespace().map(without_password).collect();
        shortened(&words.join(" "), MAX_WORDS)
    }

    pub(super) fn may_be_success(&self) -> bool {
        MAY_BE_SUCCESS.is_in(self.text)
    }

    pub(super) fn success(&self) -> Option<Success> {
        let frame = self.frame();
        let plain = Unescaped::new(&frame);
        let found = SUCCESS.first(plain.as_str())?;
        let failed = self.level() >= Some(Level::Warning) || FAILURE.is_in(plain.as_str());
        (!failed).then(|| if found.get("weak").is_some() { Success::Ended } else { Success::Stated })
    }

    pub(super) fn frame(&self) -> String {
        without_colours(&shortened(self.text, FRAME)).into_owned()
    }
}
