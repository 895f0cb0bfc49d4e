CREATE TABLE IF NOT EXISTS memes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL,                -- The visitor who may see it, or '' in a shared queue.
    source TEXT NOT NULL,               -- A digest of what was given, so that nothing is queued twice.
    name TEXT NOT NULL,
    added_at REAL NOT NULL DEFAULT (strftime('%s')),
    priority REAL NOT NULL,             -- Of the memes that are not scored, the highest goes first.
    revision TEXT NOT NULL DEFAULT (hex(randomblob(8))),  -- Changes with the text and the decision.
    status TEXT NOT NULL,               -- waiting, open, broken, decided, or copy
    picture TEXT,                       -- A path within the store.
    text TEXT,
    first_text TEXT,                    -- The text before any correction, which is what a copy will have.
    text_was_read INTEGER NOT NULL DEFAULT 0,
    is_post INTEGER NOT NULL DEFAULT 0, -- Its text includes words that were sent beside the picture.
    caption TEXT,
    error TEXT,
    unread INTEGER NOT NULL DEFAULT 0,
    flagged INTEGER NOT NULL DEFAULT 0, -- This and score are the highest among its copies.
    score REAL,
    lot REAL NOT NULL DEFAULT (abs(random() / 2)),  -- Its place in the random order.
    scores TEXT,                        -- A JSON array with one score for each of the model's labels.
    match TEXT,
    width INTEGER,
    height INTEGER,
    frames INTEGER NOT NULL DEFAULT 1,
    frame INTEGER NOT NULL DEFAULT 0,   -- The frame with the highest score.
    content TEXT,                       -- A digest of the picture and the first text.
    leader INTEGER,                     -- The meme that stands for this copy in the queue.
    decision INTEGER,                   -- The decision in force.
    taught INTEGER NOT NULL DEFAULT 1,  -- 0 until the model's memory has caught up with the decision.
    UNIQUE (owner, source)
);
CREATE INDEX IF NOT EXISTS tally ON memes (owner, status, unread, flagged);
CREATE INDEX IF NOT EXISTS by_score ON memes (owner, status, score, id, unread);
CREATE INDEX IF NOT EXISTS by_lot ON memes (owner, status, lot, id, unread);
CREATE INDEX IF NOT EXISTS by_decision ON memes (owner, status, decision);
CREATE INDEX IF NOT EXISTS by_content ON memes (content) WHERE leader IS NULL;
CREATE INDEX IF NOT EXISTS by_picture ON memes (picture);
CREATE INDEX IF NOT EXISTS copies ON memes (leader) WHERE leader IS NOT NULL;
CREATE INDEX IF NOT EXISTS matched ON memes (match) WHERE match IS NOT NULL;
CREATE INDEX IF NOT EXISTS unscored ON memes (priority DESC) WHERE scores IS NULL AND error IS NULL;

-- What the model recognises copies by, for each leader.
CREATE TABLE IF NOT EXISTS copy_keys (
    meme INTEGER PRIMARY KEY REFERENCES memes ON DELETE CASCADE,
    key BLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    meme INTEGER NOT NULL REFERENCES memes ON DELETE CASCADE,
    labels TEXT NOT NULL,               -- A JSON object: for each task that was decided, the labels that apply.
    made_at REAL NOT NULL DEFAULT (strftime('%s')),
    undone_at REAL
);
CREATE INDEX IF NOT EXISTS history ON decisions (meme);

-- Each text under which a decided meme is in the model's memory, and the labels that it replaced there.
CREATE TABLE IF NOT EXISTS lessons (
    meme INTEGER NOT NULL REFERENCES memes ON DELETE CASCADE,
    text TEXT NOT NULL,
    replaced TEXT NOT NULL,
    PRIMARY KEY (meme, text)
);

CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
