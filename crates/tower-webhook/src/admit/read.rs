//! Reads the body, within its limit, its deadline and the layer's budget.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::Body;

use crate::admit::budget::{Charge, Upload};
use crate::admit::endpoint::Endpoint;
use crate::admit::reply::Reply;
use crate::support::{Outcome, within};

/// The length that the request claims, or the limit. It caps a buffer and never sizes one.
pub(crate) fn claimed_length(headers: &HeaderMap, limit: usize) -> Result<usize, Reply> {
    let claimed =
        headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u128>().ok());
    match claimed.map_or(Ok(limit), usize::try_from) {
        Ok(length) if length <= limit => Ok(length),
        _ => Err(too_large(limit)),
    }
}

pub(crate) async fn body<B>(
    endpoint: &Endpoint,
    body: B,
    claimed: usize,
) -> Result<(Bytes, Charge), Reply>
where
    B: Body<Data = Bytes>,
{
    let read = pin!(collect(endpoint, body, claimed));
    within(|| endpoint.limits.read_timeout, read).await.unwrap_or_else(|| {
        let late =
            Reply::refusal(Outcome::ReadTimeout, "The body did not arrive in time; send it again.");
        Err(late.because(format_args!("unfinished after {:?}", endpoint.limits.read_timeout)))
    })
}

async fn collect<B>(endpoint: &Endpoint, body: B, claimed: usize) -> Result<(Bytes, Charge), Reply>
where
    B: Body<Data = Bytes>,
{
    let over_budget = || {
        Reply::unavailable("the memory budget for bodies is used up")
            .likely("large or stalled uploads fill the memory budget; raise `memory_budget`")
    };
    let limit = endpoint.limits.body;
    let (promised, mut body) = (body.size_hint().lower(), pin!(body));
    let mut upload = Upload::new(&endpoint.budget, endpoint.limits.memory);
    let mut next = poll_fn(|cx| Poll::Ready(next_data(body.as_mut(), cx))).await;
    loop {
        let data = match next {
            Poll::Ready(data) => data,
            Poll::Pending => {
                let parked = upload.park();
                let data = poll_fn(|cx| next_data(body.as_mut(), cx)).await;
                upload = parked.resume().ok_or_else(over_budget)?;
                data
            }
        };
        let Some(data) = data? else { break };
        if data.len() > limit - upload.len() {
            return Err(too_large(limit));
        }
        if !upload.push(data, claimed) {
            return Err(over_budget());
        }
        if body.is_end_stream() {
            break;
        }
        // A body that is always ready must still let the deadline and other tasks run.
        tokio::task::coop::consume_budget().await;
        next = poll_fn(|cx| Poll::Ready(next_data(body.as_mut(), cx))).await;
    }
    // A server may take a cancelled stream for a whole one. Where the body is not signed, the
    // fragment would then be kept, and its retry would be a duplicate.
    if (upload.len() as u64) < promised {
        return Err(broke_off());
    }
    Ok(upload.finish())
}

fn next_data<B>(
    body: Pin<&mut B>,
    cx: &mut std::task::Context<'_>,
) -> Poll<Result<Option<Bytes>, Reply>>
where
    B: Body<Data = Bytes>,
{
    Poll::Ready(match ready!(body.poll_frame(cx)) {
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(_)) => Err(broke_off()),
        None => Ok(None),
    })
}

fn broke_off() -> Reply {
    Reply::refusal(Outcome::BadBody, "The body broke off; send it again.")
}

fn too_large(limit: usize) -> Reply {
    Reply::refusal(Outcome::TooLarge, "The body is larger than this endpoint accepts.")
        .because(format_args!("the limit is {limit} bytes"))
}
