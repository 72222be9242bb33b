-- 1 for a URL that was added on the web, and so may not lead to a private address.
ALTER TABLE library_urls ADD COLUMN public_only INTEGER NOT NULL DEFAULT 0;
