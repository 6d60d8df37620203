//! HTTP to the service, with its timeouts and retries.

use std::{
    io::{ErrorKind, Read, Write},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use ureq::{
    Agent, Body, Error, RequestBuilder, SendBody, Timeout,
    http::{Response, StatusCode},
    tls::TlsConfig,
};

use crate::{Settings, answers::Problem, binary, log::Log};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUICK_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// For this long after a request has given up, the next goes out only if the service is healthy again. Otherwise each
/// of a program's kernels would wait out the same outage.
const OUTAGE_MEMORY: Duration = Duration::from_secs(60);
/// A shorter text fits in one packet as it is.
const COMPRESSED_FROM_BYTES: usize = 1 << 10;
/// In a debug build, this level gives a tenth of a kernel's text in little more time than the lowest takes.
const COMPRESSION: Compression = Compression::new(3);
/// Before it sends more than this, a request gives the service the chance to refuse it.
const ANNOUNCED_FROM_BYTES: usize = 64 << 20;
const TRANSIENT: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

/// Its errors are sentences that start with the request's URL.
pub(crate) struct Connection {
    agent: Agent,
    url: String,
    token: Option<String>,
    timeout: Duration,
    retry_for: Duration,
    outage: Mutex<Option<Outage>>,
    log: Log,
}

pub(crate) struct Answer {
    pub url: String,
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Option<Duration>,
}

/// A request's body, in two parts so that a launch's buffers are not copied into it.
pub(crate) struct Payload<'a> {
    media_type: &'static str,
    is_gzip: bool,
    head: Vec<u8>,
    attachment: &'a [u8],
}

impl<'a> Payload<'a> {
    pub fn json(text: &str) -> Self {
        let is_gzip = text.len() >= COMPRESSED_FROM_BYTES;
        let head = if is_gzip { gzip(text.as_bytes()) } else { text.into() };
        Self { media_type: "application/json", is_gzip, head, attachment: &[] }
    }

    /// It is not compressed: most buffers hold floats, which would take long and shrink little.
    pub fn binary(json: &str, attachment: &'a [u8]) -> Self {
        Self { media_type: binary::MEDIA_TYPE, is_gzip: false, head: binary::head(json), attachment }
    }
}

struct Outage {
    cause: String,
    last_seen: Instant,
}

impl Connection {
    pub fn new(url: &str, settings: &Settings) -> Self {
        #[allow(deprecated, reason = "its successor is a large C library, and would slow every user's build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Self {
            agent: config.build().into(),
            url: url.trim_end_matches('/').to_owned(),
            token: settings.token.clone(),
            timeout: settings.timeout,
            retry_for: settings.retry_for,
            outage: Mutex::default(),
            log: Log::default(),
        }
    }

    /// One try, for a question that the program can do without.
    pub fn get_quickly(&self, path: &str) -> Result<Answer, String> {
        let url = format!("{}{path}", self.url);
        let request = self.prepared(self.agent.get(&url), QUICK_TIMEOUT.min(self.timeout));
        read(&url, request.call()).map_err(|error| unreachable(&url, &error))
    }

    /// A POST, or with no payload a GET. It is tried again while the service is busy or restarting, since no route that
    /// we call has a side effect.
    pub fn ask(&self, path: &str, payload: Option<&Payload>) -> Result<Answer, String> {
        self.check_outage()?;
        let url = format!("{}{path}", self.url);
        let mut first_failure = None;
        loop {
            let (cause, pause) = match read(&url, self.attempt(&url, payload)) {
                Ok(answer) if !TRANSIENT.contains(&answer.status) => return Ok(answer),
                Ok(answer) => (answer.describe(), answer.retry_after.unwrap_or_default().max(RETRY_PAUSE)),
                Err(Error::Timeout(step)) if step != Timeout::Connect => {
                    let seconds = self.timeout.as_secs_f64();
                    let cause =
                        format!("{url} did not answer in {seconds} s. CUBEKILN_TIMEOUT_SECONDS sets that time.");
                    return Err(self.give_up(cause));
                }
                Err(error) if may_be_a_restart(&error) => (unreachable(&url, &error), RETRY_PAUSE),
                Err(error) => return Err(unreachable(&url, &error)),
            };
            let seconds = self.retry_for.as_secs_f64();
            let left = self.retry_for.saturating_sub(first_failure.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                let advice = format!("It was tried for {seconds} s, which CUBEKILN_RETRY_SECONDS sets.");
                return Err(self.give_up(format!("{cause} {advice}")));
            }
            self.log.say(&format!("{cause} Trying again for up to {seconds} s."));
            thread::sleep(pause.min(left));
        }
    }

    fn attempt(&self, url: &str, payload: Option<&Payload>) -> Result<Response<Body>, Error> {
        let Some(Payload { media_type, is_gzip, head, attachment }) = payload else {
            return self.prepared(self.agent.get(url), self.timeout).call();
        };
        let length = head.len() + attachment.len();
        let mut request = self.agent.post(url).content_type(*media_type).header("Content-Length", length);
        if *is_gzip {
            request = request.header("Content-Encoding", "gzip");
        }
        if length > ANNOUNCED_FROM_BYTES {
            request = request.header("Expect", "100-continue");
        }
        self.prepared(request, self.timeout).send(SendBody::from_reader(&mut head.as_slice().chain(*attachment)))
    }

    fn prepared<B>(&self, mut request: RequestBuilder<B>, timeout: Duration) -> RequestBuilder<B> {
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        request.config().timeout_global(Some(timeout)).build()
    }

    fn check_outage(&self) -> Result<(), String> {
        let outage = self.outage.lock().unwrap().take();
        let Some(outage) = outage.filter(|outage| outage.last_seen.elapsed() < OUTAGE_MEMORY) else {
            return Ok(());
        };
        let is_healthy = self.get_quickly("/healthz").is_ok_and(|answer| !TRANSIENT.contains(&answer.status));
        if is_healthy { Ok(()) } else { Err(self.give_up(outage.cause)) }
    }

    fn give_up(&self, cause: String) -> String {
        *self.outage.lock().unwrap() = Some(Outage { cause: cause.clone(), last_seen: Instant::now() });
        cause
    }
}

impl Answer {
    /// None if the body is not ours, such as a proxy's page.
    pub fn problem(&self) -> Option<Problem> {
        serde_json::from_slice(&self.body).ok()
    }

    /// For an answer that is no success.
    pub fn describe(&self) -> String {
        let Self { url, status, .. } = self;
        match self.problem() {
            _ if *status == StatusCode::UNAUTHORIZED => format!("{url} wants a valid token in CUBEKILN_TOKEN."),
            Some(problem) => format!("{url} answered {status}: {}", problem.detail),
            None => format!("{url} answered {status}."),
        }
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), COMPRESSION);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector takes any bytes")
}

fn read(url: &str, response: Result<Response<Body>, Error>) -> Result<Answer, Error> {
    let mut response = response?;
    let seconds = response.headers().get("Retry-After").and_then(|value| value.to_str().ok()?.parse().ok());
    Ok(Answer {
        url: url.to_owned(),
        status: response.status(),
        retry_after: seconds.map(Duration::from_secs),
        body: response.body_mut().with_config().read_to_vec()?,
    })
}

/// A container's name stops resolving while it restarts. A bad certificate comes as invalid data, and will stay bad.
fn may_be_a_restart(error: &Error) -> bool {
    match error {
        Error::Io(error) => error.kind() != ErrorKind::InvalidData,
        _ => matches!(error, Error::ConnectionFailed | Error::HostNotFound | Error::Timeout(Timeout::Connect)),
    }
}

fn unreachable(url: &str, error: &Error) -> String {
    format!("{url} cannot be reached ({error}). Is `cubekiln serve` running there?")
}
