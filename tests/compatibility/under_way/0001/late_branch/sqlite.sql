BEGIN TRANSACTION;
CREATE TABLE fsm_alerts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	instance_uid BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	episode BIGINT NOT NULL, 
	process TEXT NOT NULL, 
	state TEXT NOT NULL, 
	error_type TEXT NOT NULL, 
	message TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	checked_version BIGINT NOT NULL, 
	opened_at BIGINT, 
	resolved_at BIGINT, 
	abandon_at BIGINT, 
	repeat_every BIGINT, 
	notify_at BIGINT, 
	notified_at BIGINT, 
	acknowledged_by TEXT, 
	acknowledged_at BIGINT, 
	note TEXT
);
CREATE TABLE fsm_audit (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	txid BIGINT DEFAULT NULL, 
	instance_uid BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	"trigger" TEXT NOT NULL, 
	from_state TEXT, 
	to_state TEXT NOT NULL, 
	from_status TEXT, 
	to_status TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	stayed BIGINT, 
	detail TEXT NOT NULL, 
	CONSTRAINT fsm_audit_version UNIQUE (instance_uid, version)
);
INSERT INTO "fsm_audit" VALUES(1,NULL,1,1,1893456000000000,'start',NULL,'fan',NULL,'paused','operator',NULL,NULL,'{}');
INSERT INTO "fsm_audit" VALUES(2,NULL,1,2,1893456000000000,'branch','fan','fan','paused','paused','engine',NULL,NULL,'{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1}}');
INSERT INTO "fsm_audit" VALUES(3,NULL,2,1,1893456000000000,'start',NULL,'x',NULL,'started','operator',NULL,NULL,'{"parent":"i"}');
INSERT INTO "fsm_audit" VALUES(4,NULL,2,2,1893456000000000,'begin','x','x','started','running','worker:host:3731',NULL,NULL,'{"began":{"step":"charge","attempt":1}}');
INSERT INTO "fsm_audit" VALUES(5,NULL,2,3,1893456006000000,'next','x','done','running','completed','worker:host:3731',NULL,6000000,'{"step":"charge","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}');
INSERT INTO "fsm_audit" VALUES(6,NULL,1,3,1893456006000000,'timer','fan','fee','paused','paused','engine',NULL,6000000,'{"timer":0,"due_at":{"$datetime":"2030-01-01T00:00:05+00:00"}}');
INSERT INTO "fsm_audit" VALUES(7,NULL,1,4,1893456006000000,'branch','fee','fee','paused','paused','engine',NULL,NULL,'{"branches":{"completed_late":1}}');
INSERT INTO "fsm_audit" VALUES(8,NULL,1,5,1893456006000000,'begin','fee','fee','paused','running','worker:host:3731',NULL,NULL,'{"began":{"step":"refund","attempt":1,"of":"i.x.702baf2"}}');
INSERT INTO "fsm_audit" VALUES(9,NULL,1,6,1893456006000000,'begin','fee','fee','running','running','worker:host:3731',NULL,NULL,'{"step":"refund","attempt":1,"of":"i.x.702baf2","checkpoint":{"visit":3,"kind":"undo"},"began":{"step":"charge","attempt":1}}');
INSERT INTO "fsm_audit" VALUES(10,NULL,1,7,1893456012000000,'next','fee','wait','running','paused','worker:host:3731',NULL,6000000,'{"step":"charge","attempt":1,"checkpoint":{"visit":3,"kind":"run"}}');
CREATE TABLE fsm_branches (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	position BIGINT NOT NULL, 
	branch_uid BIGINT NOT NULL, 
	branch_id TEXT NOT NULL, 
	standing TEXT NOT NULL, 
	failure TEXT, 
	CONSTRAINT fsm_branches_pk PRIMARY KEY (instance_uid, visit, position)
);
INSERT INTO "fsm_branches" VALUES(1,1,0,2,'i.x.702baf2','surplus',NULL);
CREATE TABLE fsm_checkpoints (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	version BIGINT NOT NULL, 
	read_as TEXT, 
	state TEXT NOT NULL, 
	step TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	idempotency_key TEXT NOT NULL, 
	started_at BIGINT NOT NULL, 
	finished_at BIGINT NOT NULL, 
	args TEXT NOT NULL, 
	result TEXT NOT NULL, 
	CONSTRAINT fsm_checkpoints_pk PRIMARY KEY (instance_uid, visit, kind), 
	CONSTRAINT fsm_checkpoints_kind CHECK (kind IN ('run', 'undo'))
);
INSERT INTO "fsm_checkpoints" VALUES(2,1,'run',3,'x','x','charge',1,'7d5f44a0214a9ad1cd9298df-1',1893456000000000,1893456006000000,'{"amount":100}','"r"');
INSERT INTO "fsm_checkpoints" VALUES(1,3,'undo',6,NULL,'x','refund',1,'7d5f44a0214a9ad1cd9298df-1-undo',1893456006000000,1893456006000000,'{"amount":100}','null');
INSERT INTO "fsm_checkpoints" VALUES(1,3,'run',7,'fee','fee','charge',1,'702baf8acc00fd843136330c-3',1893456006000000,1893456012000000,'{"amount":7}','"r"');
CREATE TABLE fsm_deliveries (
	notification_id BIGINT NOT NULL, 
	sink TEXT NOT NULL, 
	CONSTRAINT fsm_deliveries_pk PRIMARY KEY (notification_id, sink)
);
CREATE TABLE fsm_event_keys (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	CONSTRAINT fsm_event_keys_pk PRIMARY KEY (instance_uid, name, "key")
);
CREATE TABLE fsm_frames (
	instance_uid BIGINT NOT NULL, 
	digest TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_frames_pk PRIMARY KEY (instance_uid, digest)
);
INSERT INTO "fsm_frames" VALUES(1,'cd65ea2c2ad99e94a85b1b6df72efef9','["x"]');
CREATE TABLE fsm_instances (
	uid INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	nonce TEXT NOT NULL, 
	process TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT, 
	version BIGINT NOT NULL, 
	created_at BIGINT NOT NULL, 
	updated_at BIGINT NOT NULL, 
	lease TEXT, 
	due_at BIGINT, 
	ready_at BIGINT, 
	step TEXT, 
	lookup TEXT, 
	pool TEXT, 
	wake_at BIGINT, 
	awaited_until BIGINT, 
	status_since BIGINT NOT NULL, 
	watch_at BIGINT, 
	expires_at BIGINT, 
	error_type TEXT, 
	parent_uid BIGINT, 
	root_uid BIGINT, 
	path TEXT, 
	kin TEXT, 
	trace TEXT, 
	progress TEXT NOT NULL, 
	CONSTRAINT fsm_instances_id UNIQUE (id), 
	CONSTRAINT fsm_instances_status CHECK (CASE status WHEN 'running' THEN reason IS NOT NULL AND (reason = 'executing' OR reason = 'ready' OR reason = 'retrying' OR reason = 'undoing') WHEN 'paused' THEN reason IS NOT NULL AND (reason = 'waiting' OR reason = 'children' OR reason = 'operator') ELSE reason IS NULL AND (status = 'started' OR status = 'error' OR status = 'completed' OR status = 'cancelled') END), 
	CONSTRAINT fsm_instances_lease_ends CHECK (lease IS NULL OR (due_at IS NOT NULL AND ready_at IS NULL)), 
	CONSTRAINT fsm_instances_final_rests CHECK (status NOT IN ('completed', 'cancelled') OR (due_at IS NULL AND ready_at IS NULL))
);
INSERT INTO "fsm_instances" VALUES(1,'i','702baf8acc00fd843136330c','p',1,'wait','paused','waiting',7,1893456000000000,1893456012000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456012000000,1893542412000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"visit":4,"entered_at":1893456012000000,"entered_version":7,"state_since":1893456012000000,"state_version":7,"moved_at":1893456012000000,"moved_version":7,"not_before":1893456012000000,"is_set_up":true,"undos_owed":1,"frozen":{"input":"","vars":""}}');
INSERT INTO "fsm_instances" VALUES(2,'i.x.702baf2','7d5f44a0214a9ad1cd9298df','p',1,'done','completed',NULL,3,1893456000000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456006000000,NULL,NULL,NULL,1,1,'fan/x','{"parent_id":"i","state":"fan","visit":1,"position":0,"depth":1,"name":"x","ancestors":[1],"covered_until":1893456005000000}',NULL,'{"visit":2,"entered_at":1893456006000000,"entered_version":3,"state_since":1893456006000000,"state_version":3,"moved_at":1893456006000000,"moved_version":3,"not_before":1893456006000000,"moves_in_a_row":1,"has_rested":true,"is_set_up":true,"reported":"counted"}');
CREATE TABLE fsm_labels (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_labels_pk PRIMARY KEY (instance_uid, name)
);
CREATE TABLE fsm_letters (
	seq INTEGER NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	sender_uid BIGINT NOT NULL, 
	sent_at BIGINT NOT NULL, 
	is_parked INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	body TEXT NOT NULL, 
	CONSTRAINT fsm_letters_pk PRIMARY KEY (seq)
);
CREATE TABLE fsm_mailbox (
	instance_uid BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	sent_at BIGINT NOT NULL, 
	lapses_at BIGINT, 
	data TEXT NOT NULL, 
	CONSTRAINT fsm_mailbox_pk PRIMARY KEY (instance_uid, version)
);
CREATE TABLE fsm_notifications (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	cause TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	is_recovery INTEGER NOT NULL, 
	still_open INTEGER NOT NULL, 
	body TEXT NOT NULL
);
CREATE TABLE fsm_pools (
	name TEXT NOT NULL, 
	process TEXT NOT NULL, 
	concurrency INTEGER, 
	rate TEXT, 
	gap BIGINT NOT NULL, 
	slack BIGINT NOT NULL, 
	next_at BIGINT NOT NULL, 
	CONSTRAINT fsm_pools_pk PRIMARY KEY (name)
);
CREATE TABLE fsm_revisions (
	process TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	CONSTRAINT fsm_revisions_pk PRIMARY KEY (process, revision), 
	CONSTRAINT fsm_revisions_digest UNIQUE (process, digest)
);
INSERT INTO "fsm_revisions" VALUES('p',1,'87d16776b1b47fb03ef1246e29cd633841f18fcad8f0eb5b304f9c04d6c61262','{"name":"p","initial":"fan","states":{"fan":{"parallel":{"x":{"run":"charge","args":{"amount":100},"undo":{"run":"refund"}}},"next":[{"to":"done"}],"after":[{"to":"fee","delay":{"$microseconds":5000000}}]},"fee":{"run":"charge","args":{"amount":7},"undo":{"run":"refund"},"next":[{"to":"wait"}]},"wait":{"on":{"go":[{"to":"done"}]}},"done":{"end":"completed"}}}',1893456000000000);
CREATE TABLE fsm_schedules (
	process TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	next_at BIGINT, 
	last_id TEXT, 
	CONSTRAINT fsm_schedules_pk PRIMARY KEY (process, "key")
);
CREATE TABLE fsm_schema_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fsm_schema_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fsm_schema_version" VALUES('0001');
CREATE TABLE fsm_sinks (
	sink TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	lease TEXT, 
	leased_until BIGINT NOT NULL, 
	CONSTRAINT fsm_sinks_pk PRIMARY KEY (sink)
);
CREATE TABLE fsm_stamps (
	name TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	CONSTRAINT fsm_stamps_pk PRIMARY KEY (name)
);
CREATE TABLE fsm_undos (
	seq INTEGER NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	origin_uid BIGINT NOT NULL, 
	is_urgent INTEGER NOT NULL, 
	visit BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	idempotency_key TEXT NOT NULL, 
	args TEXT, 
	CONSTRAINT fsm_undos_pk PRIMARY KEY (seq)
);
INSERT INTO "fsm_undos" VALUES(1,1,1,0,3,'fee','702baf8acc00fd843136330c-3',NULL);
CREATE TABLE fsm_values (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_values_pk PRIMARY KEY (instance_uid, name)
);
INSERT INTO "fsm_values" VALUES(2,'output','"r"');
CREATE INDEX fsm_instances_due ON fsm_instances (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX fsm_instances_ready ON fsm_instances (ready_at, uid) WHERE ready_at IS NOT NULL AND pool IS NULL;
CREATE INDEX fsm_instances_pooled ON fsm_instances (pool, ready_at, uid) WHERE pool IS NOT NULL;
CREATE INDEX fsm_instances_watched ON fsm_instances (watch_at) WHERE watch_at IS NOT NULL;
CREATE INDEX fsm_instances_expiring ON fsm_instances (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX fsm_instances_by_status ON fsm_instances (status, uid);
CREATE INDEX fsm_instances_by_process ON fsm_instances (process, uid);
CREATE UNIQUE INDEX fsm_checkpoints_latest ON fsm_checkpoints (instance_uid, read_as) WHERE read_as IS NOT NULL;
CREATE INDEX fsm_labels_by_value ON fsm_labels (name, value, instance_uid);
CREATE INDEX fsm_undos_by_instance ON fsm_undos (instance_uid, seq);
CREATE INDEX fsm_instances_by_parent ON fsm_instances (parent_uid, uid) WHERE parent_uid IS NOT NULL;
CREATE INDEX fsm_instances_by_root ON fsm_instances (root_uid) WHERE root_uid IS NOT NULL;
CREATE INDEX fsm_branches_by_standing ON fsm_branches (instance_uid, visit, standing, position);
CREATE INDEX fsm_letters_by_recipient ON fsm_letters (instance_uid, seq);
CREATE INDEX fsm_audit_by_time ON fsm_audit (at, seq);
CREATE INDEX fsm_audit_by_actor ON fsm_audit (actor, at, seq);
CREATE INDEX fsm_audit_by_from_state ON fsm_audit (from_state, at, seq);
CREATE INDEX fsm_audit_by_to_state ON fsm_audit (to_state, at, seq);
CREATE INDEX fsm_audit_endings ON fsm_audit (at, to_status, instance_uid) WHERE (to_status = 'completed' OR to_status = 'cancelled' OR to_status = 'error') AND (from_status IS NULL OR from_status <> to_status);
CREATE INDEX fsm_audit_by_transaction ON fsm_audit (txid) WHERE txid IS NOT NULL;
CREATE VIEW fsm_audit_log AS SELECT i.id AS instance_id, i.process, a.version, datetime(a.at / 1000000, 'unixepoch') || printf('.%06d', a.at % 1000000) AS at, a."trigger", a.from_state, a.to_state, a.from_status, a.to_status, a.actor, a.note, a.detail FROM fsm_audit AS a JOIN fsm_instances AS i ON i.uid = a.instance_uid;
CREATE UNIQUE INDEX fsm_alerts_open ON fsm_alerts (instance_uid, kind, episode) WHERE resolved_at IS NULL;
CREATE INDEX fsm_alerts_to_tell ON fsm_alerts (notify_at) WHERE notify_at IS NOT NULL;
CREATE INDEX fsm_alerts_by_instance ON fsm_alerts (instance_uid);
CREATE INDEX fsm_notifications_by_cause ON fsm_notifications (cause, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('fsm_instances',2);
INSERT INTO "sqlite_sequence" VALUES('fsm_audit',10);
COMMIT;
