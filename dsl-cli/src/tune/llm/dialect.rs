//! Servers and models differ in which optional fields of a request they take. This keeps track of
//! those that one server does.

use serde_json::{Value, json};

/// The first limit on a reply, and the highest. A reasoning model's thoughts count against it.
const FIRST_TOKENS: u32 = 8192;
const MOST_TOKENS: u32 = 131_072;
/// The newer name of that limit, and the older.
const LIMIT_FIELDS: [&str; 2] = ["max_completion_tokens", "max_tokens"];
/// How servers say that a limit is beyond the model's.
const TOO_LONG: [&str; 3] = ["context length", "context window", "output tokens"];
const SCHEMA: [&str; 5] =
    ["response_format", "response format", "schema", "grammar", "structured output"];

/// What the server is thought to take.
pub struct Dialect {
    /// A place in [`LIMIT_FIELDS`]. Past their end, the limit is left to the server.
    field: usize,
    tokens: u32,
    most_tokens: u32,
    lacks_schema: bool,
    lacks_seed: bool,
}

impl Dialect {
    pub const NEWEST: Self = Self {
        field: 0,
        tokens: FIRST_TOKENS,
        most_tokens: MOST_TOKENS,
        lacks_schema: false,
        lacks_seed: false,
    };

    pub fn add_fields(&self, request: &mut Value, schema: &Value, seed: u64) {
        if let Some(&field) = LIMIT_FIELDS.get(self.field) {
            request[field] = self.tokens.into();
        }
        if !self.lacks_schema {
            let format = json!({ "name": "plan", "strict": true, "schema": schema });
            request["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        if !self.lacks_seed {
            request["seed"] = (seed % (1 << 31)).into();
        }
    }

    /// Allows longer replies, if it can.
    pub fn raise_limit(&mut self) -> bool {
        let can = self.field < LIMIT_FIELDS.len() && self.tokens < self.most_tokens;
        self.tokens = (4 * self.tokens).min(self.most_tokens);
        can
    }

    /// Lowers or gives up the field that a `refusal` names, if it names one that is sent.
    pub fn yield_to(&mut self, refusal: &str) -> bool {
        let refusal = refusal.to_lowercase();
        let names = |words: &[&str]| words.iter().any(|word| refusal.contains(word));
        let blames_limit =
            self.field < LIMIT_FIELDS.len() && (names(&LIMIT_FIELDS) || names(&TOO_LONG));
        if blames_limit && self.tokens > FIRST_TOKENS {
            // The server took this field with a lower number.
            self.tokens /= 2;
            self.most_tokens = self.tokens;
        } else if self.field == 0 && names(&LIMIT_FIELDS[..1]) {
            self.field = 1;
        } else if blames_limit {
            self.field = LIMIT_FIELDS.len();
        } else if !self.lacks_schema && names(&SCHEMA) {
            self.lacks_schema = true;
        } else if !self.lacks_seed && names(&["seed"]) {
            self.lacks_seed = true;
        } else {
            return false;
        }
        true
    }
}
