BEGIN TRANSACTION;
CREATE TABLE honed_entries (
	run_id VARCHAR(32) NOT NULL, 
	place INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	PRIMARY KEY (run_id, place)
);
INSERT INTO "honed_entries" VALUES('b76eebd5742d',0,1.79889075190922832487e+09,'started','{"agent": "agent", "origin": {"name": "agent"}, "request": "Refund A", "history": [], "user": "ann", "roles": ["customer"], "tenant": "north"}');
INSERT INTO "honed_entries" VALUES('b76eebd5742d',1,1.79889075229656934741e+09,'proposed','{"steps": [{"turn": 1, "thought": "", "action": {"name": "look", "arguments": {"order": "A"}}, "effect": "read", "observation": null, "provider_state": {"role": "assistant", "parts": [{"type": "tool_call", "id": "id0", "name": "look", "input": {"order": "A"}}]}}], "spent": {"steps": 1, "tokens": 25, "usd": 0.0, "seconds": 0.03764144200067676}}');
INSERT INTO "honed_entries" VALUES('b76eebd5742d',2,1.7988907523068742752e+09,'observed','{"step": 0, "observation": {"status": "ok", "text": "It arrived broken.", "private": false}}');
INSERT INTO "honed_entries" VALUES('b76eebd5742d',3,1.79889075231525802619e+09,'proposed','{"steps": [{"turn": 2, "thought": "It is broken.", "action": {"name": "refund", "arguments": {"order": "A", "amount": 80}}, "effect": "write", "observation": null, "provider_state": {"role": "assistant", "parts": [{"type": "text", "text": "It is broken."}, {"type": "tool_call", "id": "id0", "name": "refund", "input": {"order": "A", "amount": 80}}]}}], "spent": {"steps": 2, "tokens": 50, "usd": 0.0, "seconds": 0.05638347500098462}}');
INSERT INTO "honed_entries" VALUES('b76eebd5742d',4,1798890752.31616,'held','{"step": 1, "approver": "approver", "expires": 33334890752.31615}');
CREATE TABLE honed_runs (
	id VARCHAR(32) NOT NULL, 
	agent VARCHAR(200) NOT NULL, 
	user_name VARCHAR(400), 
	tenant VARCHAR(400), 
	updated DOUBLE NOT NULL, 
	waiting BOOLEAN NOT NULL, 
	holder VARCHAR(32), 
	held_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_runs" VALUES('b76eebd5742d','agent','ann','north',1798890752.31616,1,NULL,0.0);
CREATE TABLE honed_settings (
	name VARCHAR(200) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "honed_settings" VALUES('format','1');
CREATE INDEX ix_honed_runs_waiting ON honed_runs (waiting);
CREATE INDEX ix_honed_runs_updated ON honed_runs (updated);
CREATE INDEX ix_honed_runs_user_name ON honed_runs (user_name);
COMMIT;
