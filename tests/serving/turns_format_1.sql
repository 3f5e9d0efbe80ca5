BEGIN TRANSACTION;
CREATE TABLE honed_tallies (
	id VARCHAR(64) NOT NULL, 
	name VARCHAR(32) NOT NULL, 
	time DOUBLE NOT NULL, 
	tenant VARCHAR(32) NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_tallies" VALUES('70b769e31c44ea7639a5a107','b6b06eb42b57b0208da937cd',1799072160.0,'74234e98afe7498fb5daf1f3','{"line": ["bot/1", "champion", null], "counts": {"usd": 0.5, "tokens": 30, "turns": 2, "requests": 2, "ok": 2, "band -94": 2}}');
CREATE TABLE honed_turns (
	id VARCHAR(64) NOT NULL, 
	name VARCHAR(32) NOT NULL, 
	time DOUBLE NOT NULL, 
	tenant VARCHAR(32) NOT NULL, 
	user_name VARCHAR(32) NOT NULL, 
	state VARCHAR(16) NOT NULL, 
	reason VARCHAR(16) NOT NULL, 
	rating VARCHAR(8) NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_turns" VALUES('t1','b6b06eb42b57b0208da937cd',1.79907219568764615061e+09,'74234e98afe7498fb5daf1f3','cec78459472eed8b9f4625f1','waiting','down','down','{"version":"bot/1","arm":"champion","caller":{"user":"ann"},"inputs":{"text":"message 1"},"outputs":{"answer":"yes"},"comment":"Wrong."}');
INSERT INTO "honed_turns" VALUES('t2','b6b06eb42b57b0208da937cd',1.79907219568766188616e+09,'74234e98afe7498fb5daf1f3','cec78459472eed8b9f4625f1','train','','','{"version":"bot/1","arm":"champion","caller":{"user":"ann"},"inputs":{"text":"message 2"},"outputs":{"answer":"yes"},"label":{"row":{"text":"message 2","answer":"no"},"private":false,"how":"corrected","by":"reviewer","time":1799072255.687662}}');
CREATE TABLE honed_turns_settings (
	name VARCHAR(200) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "honed_turns_settings" VALUES('format','1');
CREATE INDEX honed_turns_in_order ON honed_turns (name, state, time);
CREATE INDEX honed_tallies_in_order ON honed_tallies (name, time);
COMMIT;
