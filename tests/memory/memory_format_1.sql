BEGIN TRANSACTION;
CREATE TABLE honed_conversations (
	id VARCHAR(64) NOT NULL, 
	tenant VARCHAR(32) NOT NULL, 
	user_name VARCHAR(32) NOT NULL, 
	updated DOUBLE NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	length INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_conversations" VALUES('9ed4d916fb174df0f806c047','74234e98afe7498fb5daf1f3','cec78459472eed8b9f4625f1',1.7989137692312731743e+09,'{"assistant": "shop", "id": "c", "state": {"slots": {"order number": "48213"}, "topic": "", "route": "memory", "focus": "", "confirming": [], "waiting": [], "summary": "", "summarised": 0}}',2);
CREATE TABLE honed_escalations (
	id VARCHAR(64) NOT NULL, 
	tenant VARCHAR(32) NOT NULL, 
	user_name VARCHAR(32) NOT NULL, 
	updated DOUBLE NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_escalations" VALUES('9ed4d916fb17','74234e98afe7498fb5daf1f3','cec78459472eed8b9f4625f1',1.79891376923983311655e+09,'{"id": "9ed4d916fb17", "assistant": "shop", "user": "ann", "tenant": null, "conversation": "c", "intent": "person", "summary": "Request: get me a human", "time": "2027-01-02T18:16:09.239833Z"}');
CREATE TABLE honed_facts (
	id VARCHAR(64) NOT NULL, 
	tenant VARCHAR(32) NOT NULL, 
	user_name VARCHAR(32) NOT NULL, 
	updated DOUBLE NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	assistant VARCHAR(32) NOT NULL, 
	expires DOUBLE, 
	encoder VARCHAR(200) NOT NULL, 
	vector BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "honed_facts" VALUES('5a35f9f51b23','74234e98afe7498fb5daf1f3','cec78459472eed8b9f4625f1',1.79891376920966506e+09,'{"kind": "profile", "subject": "home", "value": "Leeds", "holds": true, "id": "5a35f9f51b23", "assistant": "shop", "source": "I live in Leeds.", "conversation": "c", "time": "2027-01-02T18:16:09.209665Z", "confidence": 1.0, "importance": 0.7, "expires": null, "superseded_by": null}','690848f6824adb47d2212ced',NULL,'test',X'0000803F0000803F');
CREATE TABLE honed_memory_settings (
	name VARCHAR(200) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "honed_memory_settings" VALUES('format','1');
CREATE TABLE honed_messages (
	conversation VARCHAR(64) NOT NULL, 
	place INTEGER NOT NULL, 
	time DOUBLE NOT NULL, 
	detail TEXT(16777215) NOT NULL, 
	PRIMARY KEY (conversation, place)
);
INSERT INTO "honed_messages" VALUES('9ed4d916fb174df0f806c047',0,1.7989137692312731743e+09,'{"role": "user", "content": "My order number is 48213."}');
INSERT INTO "honed_messages" VALUES('9ed4d916fb174df0f806c047',1,1.7989137692312731743e+09,'{"role": "assistant", "content": "Noted."}');
CREATE INDEX ix_honed_conversations_user_name ON honed_conversations (user_name);
CREATE INDEX ix_honed_facts_user_name ON honed_facts (user_name);
CREATE INDEX ix_honed_escalations_user_name ON honed_escalations (user_name);
CREATE TABLE honed_drafts (
	id VARCHAR(64) NOT NULL,
	tenant VARCHAR(32) NOT NULL,
	user_name VARCHAR(32) NOT NULL,
	updated DOUBLE NOT NULL,
	detail TEXT NOT NULL,
	waiting BOOLEAN NOT NULL,
	PRIMARY KEY (id)
);
COMMIT;
