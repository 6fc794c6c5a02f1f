use std::fmt;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{BoxFuture, FutureExt};
use tower_webhook::{ConfigError, Secret};

use crate::problem::Problem;

/// Guesses are not limited, since a limit would let anyone lock the operators out.
const SHORTEST_PASSWORD: usize = 12;

/// Who may use a [`Dashboard`](crate::Dashboard). Whoever gets in can read every event, and change it
/// unless their access is [read-only](Self::read_only).
#[derive(Clone)]
pub struct Access(Vec<Gate>);

#[derive(Clone)]
struct Gate {
    test: Test,
    is_read_only: bool,
}

#[derive(Clone)]
enum Test {
    Password(Secret),
    Identify(Arc<dyn Fn(Parts) -> BoxFuture<'static, Option<String>> + Send + Sync>),
}

/// Someone who has been let in.
#[derive(Clone)]
pub(crate) struct Visitor {
    pub(crate) name: String,
    pub(crate) is_read_only: bool,
}

impl Access {
    /// Those who know this password. The browser asks for it (HTTP Basic). Any user name will do; it
    /// goes into the history of the events that they change.
    ///
    /// # Errors
    ///
    /// If it is shorter than 12 bytes once trimmed.
    pub fn password(password: impl Into<Secret>) -> Result<Self, ConfigError> {
        let password = password.into();
        if password.expose_bytes().len() < SHORTEST_PASSWORD {
            return Err(ConfigError::new(format!(
                "the dashboard's password must have at least {SHORTEST_PASSWORD} characters"
            )));
        }
        Ok(Self::by(Test::Password(password)))
    }

    /// Those whom your own check accepts. It sees each request's head; the others get a 403.
    ///
    /// ```
    /// # use tower_webhook_dashboard::Access;
    /// #[derive(Clone)]
    /// struct User { is_admin: bool }
    ///
    /// // The app's session middleware has put the user there.
    /// let access = Access::check(|request| async move {
    ///     request.extensions.get::<User>().is_some_and(|user| user.is_admin)
    /// });
    /// ```
    pub fn check<F, Fut>(is_allowed: F) -> Self
    where
        F: Fn(Parts) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = bool> + Send + 'static,
    {
        Self::identify(move |request| {
            is_allowed(request).map(|is_allowed| is_allowed.then(String::new))
        })
    }

    /// Like [`check`](Self::check), for a check that gives the name of each user whom it accepts. The
    /// name goes into the history of the events that they change.
    pub fn identify<F, Fut>(name: F) -> Self
    where
        F: Fn(Parts) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Option<String>> + Send + 'static,
    {
        Self::by(Test::Identify(Arc::new(move |request| name(request).boxed())))
    }

    /// The same people, who can see every event and change nothing.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.0.iter_mut().for_each(|gate| gate.is_read_only = true);
        self
    }

    /// These people and those. Someone whom both accept gets the access that comes first.
    ///
    /// ```
    /// # use tower_webhook_dashboard::Access;
    /// # let (on_call, support) = ("the first password", "the second password");
    /// let access = Access::password(on_call)?.or(Access::password(support)?.read_only());
    /// # Ok::<_, tower_webhook::ConfigError>(())
    /// ```
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    fn by(test: Test) -> Self {
        Self(vec![Gate { test, is_read_only: false }])
    }

    async fn admit(&self, head: &Parts) -> Option<Visitor> {
        for Gate { test, is_read_only } in &self.0 {
            let name = match test {
                Test::Identify(name) => name(head.clone()).await,
                Test::Password(password) => name_given_with(password, &head.headers),
            };
            let name = match name.as_deref().map(str::trim) {
                None => continue,
                Some("") => "someone (dashboard)".into(),
                Some(name) => format!("{name} (dashboard)"),
            };
            return Some(Visitor { name, is_read_only: *is_read_only });
        }
        None
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Access(..)")
    }
}

pub(crate) async fn require(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    if let Some(visitor) = access.admit(&head).await {
        head.extensions.insert(visitor);
        return next.run(Request::from_parts(head, body)).await;
    }
    if access.0.iter().all(|gate| matches!(gate.test, Test::Identify(_))) {
        return Problem::not_allowed().into_response();
    }
    let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Webhooks", charset="UTF-8""#)];
    let advice = "Reload the page, and enter your own name and the password.";
    (challenge, Problem::new(StatusCode::UNAUTHORIZED, "Password needed", advice)).into_response()
}

/// The user name, if it came with this password.
fn name_given_with(expected: &Secret, headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let credentials = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let mut parts = credentials.splitn(2, |byte| *byte == b':');
    let (name, password) = (String::from_utf8_lossy(parts.next()?), parts.next()?);
    // A pasted password often brings a space along.
    let is_right = expected.matches(password.trim_ascii());
    (is_right && scheme.eq_ignore_ascii_case("basic")).then(|| name.into())
}
