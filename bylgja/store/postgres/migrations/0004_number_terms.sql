-- Text such as `$1.299` now has the term of the number that a typed field reads from it. An upgrade
-- fills an empty `record_terms` again from the records. A database that lost the table gets it back.
CREATE TABLE IF NOT EXISTS record_terms (
    field_id BIGINT NOT NULL,
    term BYTEA NOT NULL,
    record_id BIGINT NOT NULL,
    PRIMARY KEY (field_id, term, record_id)
);
DELETE FROM record_terms;
