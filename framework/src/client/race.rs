//! The one loop that follows a lost race: read the object again, and start over.

use super::{Api, Class, Error};
use crate::object::{Object, ObjectKey};

/// How often a write that lost a race is worked out again before the error goes to the caller.
const RETRIES: usize = 5;

impl<K: Object> Api<K> {
    /// Calls `attempt` with `seen`, the state of the object that the caller knows. Whenever the write shows that state
    /// to be out of date, calls it again with the server's. `None` stands for an object that does not exist.
    pub(crate) async fn retry_races<Seen: From<K>, T, F: Future<Output = Result<T, Error>>>(
        &self,
        key: &ObjectKey,
        mut seen: Option<Seen>,
        mut attempt: impl FnMut(Option<Seen>) -> F,
    ) -> Result<T, Error> {
        for retry in 0..RETRIES {
            let existed = seen.is_some();
            let error = match attempt(seen).await {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            // What a cache's transform has trimmed is there in the server's state.
            let was_trimmed = retry == 0 && matches!(error, Error::WouldErase(_));
            let is_out_of_date = match error.class() {
                Class::Conflict | Class::AlreadyExists => true,
                Class::NotFound => existed,
                _ => was_trimmed,
            };
            if !is_out_of_date {
                return Err(error);
            }
            // In a reconcile, this read also makes the key wait until the cache has caught up.
            seen = self.get(key).await?.map(Seen::from);
        }
        attempt(seen).await
    }
}
