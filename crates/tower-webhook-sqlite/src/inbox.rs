use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;

use crate::database::{Database, Synced, closure_error};
use crate::{Batch, Error, Job, Sqlite, SqliteStore};

/// Events in a SQLite file: acknowledged at once, and worked on later.
///
/// It dereferences to the [inbox of any back end](tower_webhook_inbox::Inbox), which has `worker`
/// and `ready`, and through that to an [`Operator`](crate::Operator). Clones are cheap.
#[derive(Clone, Debug)]
pub struct Inbox {
    inbox: tower_webhook_inbox::Inbox<Sqlite>,
    backend: Arc<Sqlite>,
}

impl Inbox {
    /// Opens a database, and creates the file and the inbox's tables if they are missing.
    ///
    /// It takes a path, a URL such as `sqlite:webhooks.db` or `sqlite:///var/lib/app.db`, or `:memory:`,
    /// which is a new and empty database each time. The file may be your own database; it is put in WAL mode.
    ///
    /// # Errors
    ///
    /// If the directory does not exist, or the file is read-only, corrupt or from a newer version.
    pub async fn connect(path: impl AsRef<Path>) -> Result<Self, Error> {
        Database::migrating(path.as_ref()).await.map(Self::on)
    }

    /// Like [`connect`](Self::connect), but it never creates a file or a table.
    ///
    /// # Errors
    ///
    /// If there is no such file, or it has no inbox that this version can read.
    pub async fn without_migrating(path: impl AsRef<Path>) -> Result<Self, Error> {
        Database::existing(path.as_ref()).await.map(Self::on)
    }

    fn on(database: Arc<Database>) -> Self {
        let backend = Arc::new(Sqlite(database));
        Self { inbox: tower_webhook_inbox::Inbox::on(backend.clone()), backend }
    }

    /// A store in the same database.
    pub fn store(&self) -> SqliteStore {
        SqliteStore::on(self.backend.clone())
    }

    /// Runs your own SQL in a transaction, and commits it: to create your tables, for one.
    ///
    /// It has the rules of [`Job::commit`](crate::Job::commit), but no time limit. In a handler, use that.
    ///
    /// # Errors
    ///
    /// If the closure or the commit fails. Its writes are then undone.
    pub async fn write<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let written = self.backend.0.transact(
            Synced::Alone,
            Duration::MAX,
            |_| Ok(()),
            |tx| Ok(closure(tx)?),
        );
        written.await?.map_err(closure_error)
    }

    /// Runs your own queries on one moment of the database. They cannot write, and hold up no writer.
    ///
    /// # Errors
    ///
    /// If the closure fails, or the database cannot be read.
    pub async fn read<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.backend.0.read_only(closure).await
    }

    /// For the conformance suite's own tests, which break a sound back end.
    #[doc(hidden)]
    pub fn backend(&self) -> Arc<Sqlite> {
        self.backend.clone()
    }
}

tower_webhook_inbox::impl_wrappers!(Sqlite);
