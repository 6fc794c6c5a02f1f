//! Each back end wraps the inbox and its jobs, so that it can add `connect` and a way to commit.

/// What those wrappers have in common: `Inbox { inbox, .. }` and `Batch(Vec<Job>)`.
#[doc(hidden)]
#[macro_export]
macro_rules! impl_wrappers {
    ($backend:ty) => {
        const _: () = {
            use std::ops::Deref;
            use std::sync::Arc;

            use tower_webhook::store::{DedupeStore, Enqueued, Queue, StoreError, async_trait};
            use tower_webhook::{Event, Outcome};

            impl Inbox {
                /// Commits an event under this name. See [`tower_webhook_inbox::Inbox::enqueue`].
                ///
                /// # Errors
                ///
                /// As that method.
                // Without it, `Queue::enqueue` would be called wherever that trait is in scope.
                pub async fn enqueue(
                    &self,
                    name: &str,
                    event: &Event,
                ) -> Result<Enqueued, $crate::Error> {
                    self.inbox.enqueue(name, event).await
                }
            }

            #[async_trait]
            impl Queue for Inbox {
                async fn enqueue(&self, name: &str, event: &Event) -> Result<Enqueued, StoreError> {
                    Queue::enqueue(&self.inbox, name, event).await
                }

                fn store(&self) -> Option<Arc<dyn DedupeStore>> {
                    Queue::store(&self.inbox)
                }

                fn can_order(&self) -> bool {
                    self.inbox.can_order()
                }

                fn count_delivery(
                    &self,
                    name: &str,
                    outcome: Outcome,
                    cause: Option<&'static str>,
                ) {
                    self.inbox.count_delivery(name, outcome, cause);
                }
            }

            impl Deref for Inbox {
                type Target = $crate::Inbox<$backend>;

                fn deref(&self) -> &Self::Target {
                    &self.inbox
                }
            }

            impl From<Inbox> for $crate::Operator {
                fn from(inbox: Inbox) -> Self {
                    inbox.inbox.into()
                }
            }

            impl AsRef<Event> for Job {
                fn as_ref(&self) -> &Event {
                    self
                }
            }

            impl From<Vec<Job>> for Batch {
                fn from(jobs: Vec<Job>) -> Self {
                    Self(jobs)
                }
            }

            impl Deref for Batch {
                type Target = [Job];

                fn deref(&self) -> &[Job] {
                    &self.0
                }
            }

            impl<'a> IntoIterator for &'a Batch {
                type Item = &'a Job;
                type IntoIter = std::slice::Iter<'a, Job>;

                fn into_iter(self) -> Self::IntoIter {
                    self.iter()
                }
            }
        };
    };
}
