//! Which keys name a credential, and which only refer to one or configure it.

/// How sure a key is to have a credential as its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// Such as `auth` and `SORT_KEY`, which more often give settings.
    Setting,
    /// Such as `secret` and `credentials`, which more often give the name of a Secret.
    Doubtful,
    Token,
    Password,
}

const PASSWORDS: &[&str] = &["password", "passwords", "passwd", "passphrase", "passcode", "pwd", "masterauth"];
const NO_PASSES: &[&str] = &["bypass", "compass", "surpass", "sshpass"];
/// `proxy_pass` is nginx's.
const FORWARDERS: &[&str] = &["proxy", "fastcgi", "uwsgi", "scgi", "grpc"];
/// Before `key`, these make it one that opens something, and not the key of a map.
const KEYS: &str = "access account admin api app application auth client crypto encrypt encryption fernet hmac \
    integration jwt licence license master preshared priv private routing sec secret service session shared sign signing \
    ssh subscription tls unseal write";
/// Before `secret`, these make it a value.
const SHARED_SECRETS: &str = "api app application bind client consumer cookie csrf hmac jwt key oauth oidc session \
    shared signing webhook";
/// Before `secret`, these make it the name of a Secret even in an environment variable.
const NAMED_SECRETS: &str = "ca cert certificate config credentials existing k8s password pull ssl tls token";
/// After a credential's name, these leave it a credential.
const SPELLINGS: &str = "b64 base base64 bytes current data default hash hex json literal new old pem plain plaintext \
    previous primary prod raw secondary str string text txt val value";
/// After a credential's name, these make it a reference or a setting.
const SETTINGS: &str = "age algorithm annotation attempts attribute audience auth authentication cache change check \
    class cmd command complexity config controller count days dir directory disabled duration enable enabled encoder \
    encoding encryption endpoint engine env error expiration expires expiry field file filename files format from generator \
    grant header history host id image interval issuer key keys kind label length lifetime limit location lock login \
    manager max method min mode mount name names namespace operator path paths pattern period policy port prefix \
    prompt property provider query ref reference refs regex request requests required reset review role rotation scheme scope seconds selector \
    server service size source status store strategy suffix template time timeout timestamp ttl type uid updated uri url \
    username var variable version volume";
/// After `secret`, these say that the values stand right there.
const HOLDERS: &str = "env environment envs id variables vars";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// `dbURLPassword_2` has `db`, `url`, `password` and `2`.
fn words(key: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in key.split(|c: char| !c.is_ascii_alphanumeric()).map(str::as_bytes) {
        let mut word = String::new();
        for (at, byte) in part.iter().enumerate() {
            let is_lower = |at: Option<usize>| at.and_then(|at| part.get(at)).is_some_and(u8::is_ascii_lowercase);
            if byte.is_ascii_uppercase() && (is_lower(at.checked_sub(1)) || is_lower(Some(at + 1))) {
                words.push(std::mem::take(&mut word));
            }
            word.push(byte.to_ascii_lowercase().into());
        }
        words.push(word);
    }
    words.retain(|word| !word.is_empty());
    words
}

fn of_word(word: &str, before: &str, is_variable: bool) -> Option<Naming> {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_pass = word.ends_with("pass") && !NO_PASSES.contains(&word) && !FORWARDERS.contains(&before);
    if is_pass || PASSWORDS.iter().any(|end| word.ends_with(end)) || ["pw", "rootpw", "bindpw"].contains(&word) {
        return Some(Naming::Password);
    }
    let word = word.strip_suffix('s').unwrap_or(word);
    let qualifier = |end: &str| word.strip_suffix(end).map(|glued| if glued.is_empty() { before } else { glued });
    if let Some(qualifier) = qualifier("secret") {
        let is_value = is_among(SHARED_SECRETS, qualifier) || is_variable && !is_among(NAMED_SECRETS, qualifier);
        return Some(if is_value { Naming::Token } else { Naming::Doubtful });
    }
    if word.ends_with("token") || qualifier("key").is_some_and(|qualifier| is_among(KEYS, qualifier)) {
        return Some(Naming::Token);
    }
    match word {
        "credential" | "cred" if is_variable => Some(Naming::Token),
        // `STRIPE_KEY` is one, and `SORT_KEY` is not.
        "key" | "cookie" if is_variable => Some(Naming::Setting),
        "auth" | "authorization" => Some(Naming::Setting),
        "credential" | "cred" => Some(Naming::Doubtful),
        "psk" | "jk" | "pfx" | "userlist" => Some(Naming::Token),
        _ => None,
    }
}

pub(super) fn naming(key: &str) -> Option<Naming> {
    // An annotation's domain says nothing of its value.
    let key = key.rsplit('/').next().unwrap_or(key);
    let is_variable = !key.contains(|c: char| c.is_ascii_lowercase());
    let words = words(key);
    let (at, naming) = words.iter().enumerate().rev().find_map(|(at, word)| {
        let before = at.checked_sub(1).and_then(|at| words.get(at)).map_or("", String::as_str);
        Some((at, of_word(word, before, is_variable)?))
    })?;
    let (earlier, later) = words.split_at(at + 1);
    // `passwordSecretKey` is the key within a Secret.
    if let [.., subject, secret, key] = earlier
        && (secret == "secret" && key == "key" && is_among(NAMED_SECRETS, subject))
    {
        return None;
    }
    let is_spelling = |word: &String| is_among(SPELLINGS, word) || word.bytes().all(|byte| byte.is_ascii_digit());
    let is_holder = earlier.last().is_some_and(|word| word == "secret") && later.iter().all(|it| is_among(HOLDERS, it));
    if later.iter().all(is_spelling) || is_holder || later.last().is_some_and(|word| word.starts_with("content")) {
        return Some(naming);
    }
    // `PASSWORD_ADMIN` is one, and `secretStore` and `authMechanism` are not.
    (naming > Naming::Doubtful && !later.iter().any(|word| is_among(SETTINGS, word))).then_some(naming)
}

/// Whether a key gives the name of a Secret, as `existingSecret` and `imagePullSecrets` do.
pub(super) fn names_secret(key: &str) -> bool {
    words(key).split_last().is_some_and(|(last, earlier)| {
        last.starts_with("secret") && earlier.iter().any(|word| is_among(NAMED_SECRETS, word))
    })
}

/// Whether a field below a credential's key says where that is, whose it is, or how it is made.
pub(super) fn is_reference(key: &str) -> bool {
    words(key).last().is_some_and(|word| is_among(SETTINGS, word) || is_among("user labels annotations", word))
}

/// Whether a value stands for a credential that is elsewhere, or says that there is none.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let inside = |open: &str, close: &str| value.strip_prefix(open)?.strip_suffix(close);
    let is_path = value.starts_with('/')
        && value.matches('/').count() > 1
        && value.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"/._-".contains(&byte));
    is_path
        || is_among("true false yes no on off null nil none <nil> ~ …", &value.to_ascii_lowercase())
        || value.bytes().all(|byte| byte == b'*' || byte.is_ascii_whitespace())
        || inside("$(", ")").or(inside("${", "}")).is_some_and(is_variable)
        || inside("$", "")
            .is_some_and(|name| is_variable(name) && name == name.to_uppercase() && naming(name).is_some())
        || inside("{{", "}}").is_some()
}

/// Whether it reads as the name of an object or a mechanism, such as `shop/db-login` or `Basic`.
pub(super) fn is_name_like(value: &str) -> bool {
    let is_random = |part: &str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
    let is_one_word = !value.contains(['-', '.', '/']);
    is_word(value)
        || value.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-./,".contains(&byte))
            && !value.split(['-', '.', '/']).any(is_random)
            && !(is_one_word && value.len() >= 6)
}

/// Whether it could be a word of a sentence.
pub(super) fn is_word(value: &str) -> bool {
    let mut letters = value.bytes();
    value == "EOF"
        || value.len() < 16
            && letters.next().is_some_and(|first| first.is_ascii_alphabetic())
            && letters.all(|letter| letter.is_ascii_lowercase() || letter == b'\'')
}
