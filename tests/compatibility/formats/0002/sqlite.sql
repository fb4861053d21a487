BEGIN TRANSACTION;
CREATE TABLE "fsm_alerts" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	instance_uid BIGINT, 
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
	note TEXT, 
	schedule TEXT, 
	pool TEXT, 
	feed TEXT
);
INSERT INTO "fsm_alerts" VALUES(1,10,'error',3,'order','charge','Declined','Declined: ''as it was told to''',1893456000000000,3,1893456006000000,NULL,NULL,14400000000,1893470406000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_alerts" VALUES(2,11,'error',6,'order','review','Declined','the undo back failed with Declined: ''as it was told to''',1893456003000000,6,1893456006000000,NULL,NULL,14400000000,1893470406000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_alerts" VALUES(3,12,'error',3,'payout','send','OutcomeUnknown','OutcomeUnknown: ''act may or may not have happened: OSError: as it was told to''',1893456000000000,3,1893456006000000,NULL,NULL,14400000000,1893470406000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE fsm_arguments (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	args TEXT NOT NULL, 
	CONSTRAINT fsm_arguments_pk PRIMARY KEY (instance_uid, visit)
);
INSERT INTO "fsm_arguments" VALUES(1,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(2,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(3,1,'{"fate":"waiting"}');
INSERT INTO "fsm_arguments" VALUES(12,1,'{"fate":"retries"}');
INSERT INTO "fsm_arguments" VALUES(16,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(17,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(22,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(4,1,'{"fate":"held"}');
INSERT INTO "fsm_arguments" VALUES(23,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(5,1,'{"fate":"ready"}');
INSERT INTO "fsm_arguments" VALUES(6,1,'{"fate":"completed"}');
INSERT INTO "fsm_arguments" VALUES(7,1,'{"fate":"cancelled"}');
INSERT INTO "fsm_arguments" VALUES(8,1,'{"fate":"undoing"}');
INSERT INTO "fsm_arguments" VALUES(9,1,'{"fate":"retries"}');
INSERT INTO "fsm_arguments" VALUES(10,1,'{"fate":"fails"}');
INSERT INTO "fsm_arguments" VALUES(11,1,'{"fate":"undo fails"}');
INSERT INTO "fsm_arguments" VALUES(18,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(24,1,'{"fate":""}');
INSERT INTO "fsm_arguments" VALUES(26,1,'{"fate":""}');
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
	detail TEXT NOT NULL, event TEXT, step TEXT, 
	CONSTRAINT fsm_audit_version UNIQUE (instance_uid, version)
);
INSERT INTO "fsm_audit" VALUES(1,NULL,1,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(2,NULL,2,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(3,NULL,3,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(4,NULL,4,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(5,NULL,5,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(6,NULL,6,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(7,NULL,7,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(8,NULL,8,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(9,NULL,9,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(10,NULL,10,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(11,NULL,11,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(12,NULL,12,1,1893456000000000,'start',NULL,'send',NULL,'started','operator',NULL,NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(13,NULL,13,1,1893456000000000,'start',NULL,'fan',NULL,'paused','operator',NULL,NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(14,NULL,13,2,1893456000000000,'branch','fan','fan','paused','paused','engine',NULL,NULL,'{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(15,NULL,14,1,1893456000000000,'start',NULL,'rows',NULL,'paused','operator',NULL,NULL,'{"parent":"children"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(16,NULL,15,1,1893456000000000,'start',NULL,'child',NULL,'paused','operator',NULL,NULL,'{"parent":"children"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(17,NULL,14,2,1893456000000000,'branch','rows','rows','paused','paused','engine',NULL,NULL,'{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(18,NULL,16,1,1893456000000000,'start',NULL,'rows',NULL,'started','operator',NULL,NULL,'{"parent":"children.rows.7157272"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(19,NULL,17,1,1893456000000000,'start',NULL,'rows',NULL,'started','operator',NULL,NULL,'{"parent":"children.rows.7157272"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(20,NULL,15,2,1893456000000000,'branch','child','child','paused','paused','engine',NULL,NULL,'{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1},"child":"children.child.7157272.order.0fb34b2"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(21,NULL,18,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"parent":"children.child.7157272","set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(22,NULL,19,1,1893456000000000,'start',NULL,'fan',NULL,'paused','operator',NULL,NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(23,NULL,19,2,1893456000000000,'branch','fan','fan','paused','paused','engine',NULL,NULL,'{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(24,NULL,20,1,1893456000000000,'start',NULL,'rows',NULL,'paused','operator',NULL,NULL,'{"parent":"cancelled tree"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(25,NULL,21,1,1893456000000000,'start',NULL,'child',NULL,'paused','operator',NULL,NULL,'{"parent":"cancelled tree"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(26,NULL,20,2,1893456000000000,'branch','rows','rows','paused','paused','engine',NULL,NULL,'{"fan":{"total":2,"needed":2,"detached":false},"branches":{"started":2}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(27,NULL,22,1,1893456000000000,'start',NULL,'rows',NULL,'started','operator',NULL,NULL,'{"parent":"cancelled tree.rows.e816bd2"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(28,NULL,23,1,1893456000000000,'start',NULL,'rows',NULL,'started','operator',NULL,NULL,'{"parent":"cancelled tree.rows.e816bd2"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(29,NULL,21,2,1893456000000000,'branch','child','child','paused','paused','engine',NULL,NULL,'{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1},"child":"cancelled tree.child.e816bd2.order.c6ce632"}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(30,NULL,24,1,1893456000000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"parent":"cancelled tree.child.e816bd2","set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(31,NULL,1,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(32,NULL,2,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(33,NULL,3,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(34,NULL,12,2,1893456000000000,'begin','send','send','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(35,NULL,16,2,1893456000000000,'begin','rows','rows','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(36,NULL,17,2,1893456000000000,'begin','rows','rows','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(37,NULL,22,2,1893456000000000,'begin','rows','rows','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(38,NULL,4,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(39,NULL,1,3,1893456000000000,'next','charge','vet','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(40,NULL,2,3,1893456000000000,'next','charge','vet','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(41,NULL,3,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(42,NULL,12,3,1893456000000000,'fail','send','send','running','error','worker:host:15504',NULL,NULL,'{"step":"act","attempt":1,"error":{"type":"OutcomeUnknown","message":"act may or may not have happened: OSError: as it was told to","traceback":"OSError: as it was told to\n"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(43,NULL,16,3,1893456000000000,'next','rows','done','running','completed','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(44,NULL,17,3,1893456000000000,'next','rows','done','running','completed','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(45,NULL,22,3,1893456000000000,'next','rows','done','running','completed','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(46,NULL,4,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(47,NULL,23,2,1893456000000000,'begin','rows','rows','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(48,NULL,5,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(49,NULL,6,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(50,NULL,7,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(51,NULL,8,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(52,NULL,9,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(53,NULL,23,3,1893456000000000,'next','rows','done','running','completed','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(54,NULL,5,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(55,NULL,6,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(56,NULL,7,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(57,NULL,8,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(58,NULL,9,3,1893456000000000,'retry','charge','charge','running','running','worker:host:15504',NULL,NULL,'{"step":"act","attempt":1,"error":{"type":"OSError","message":"as it was told to","traceback":"OSError: as it was told to\n"},"retry_at":{"$datetime":"2030-01-01T00:58:11.149023+00:00"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(59,NULL,14,3,1893456000000000,'branch','rows','rows','paused','paused','engine',NULL,NULL,'{"branches":{"completed":2}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(60,NULL,14,4,1893456000000000,'next','rows','done','paused','completed','worker:host:15504',NULL,0,'{"step":"for_each","checkpoint":{"visit":1,"kind":"run"}}',NULL,'for_each');
INSERT INTO "fsm_audit" VALUES(61,NULL,20,3,1893456000000000,'branch','rows','rows','paused','paused','engine',NULL,NULL,'{"branches":{"completed":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(62,NULL,10,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(63,NULL,11,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(64,NULL,18,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(65,NULL,24,2,1893456000000000,'begin','charge','charge','started','running','worker:host:15504',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(66,NULL,13,3,1893456000000000,'branch','fan','fan','paused','paused','engine',NULL,NULL,'{"branches":{"completed":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(67,NULL,20,4,1893456000000000,'branch','rows','rows','paused','paused','engine',NULL,NULL,'{"branches":{"completed":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(68,NULL,20,5,1893456000000000,'next','rows','done','paused','completed','worker:host:15504',NULL,0,'{"step":"for_each","checkpoint":{"visit":1,"kind":"run"}}',NULL,'for_each');
INSERT INTO "fsm_audit" VALUES(69,NULL,10,3,1893456000000000,'fail','charge','charge','running','error','worker:host:15504',NULL,NULL,'{"step":"act","attempt":1,"error":{"type":"Declined","message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(70,NULL,11,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(71,NULL,18,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(72,NULL,24,3,1893456000000000,'next','charge','review','running','paused','worker:host:15504',NULL,0,'{"step":"act","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}',NULL,'act');
INSERT INTO "fsm_audit" VALUES(73,NULL,19,3,1893456000000000,'branch','fan','fan','paused','paused','engine',NULL,NULL,'{"branches":{"completed":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(74,NULL,2,4,1893456003000000,'revise','vet','review','paused','paused','operator',NULL,NULL,'{"from_revision":1,"to_revision":2,"renamed":{"vet":"review"}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(75,NULL,3,4,1893456003000000,'keep','review','review','paused','paused','operator',NULL,NULL,'{"event":{"name":"shipped","data":{},"actor":"operator"},"lapses_at":{"$datetime":"2031-01-01T00:00:03+00:00"}}','shipped',NULL);
INSERT INTO "fsm_audit" VALUES(76,NULL,4,4,1893456003000000,'pause','review','review','paused','paused','operator','on hold',NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(77,NULL,6,4,1893456003000000,'event','review','ship','paused','paused','operator',NULL,3000000,'{"event":{"name":"go","data":{},"actor":"operator"},"append":{"notes":"operator"}}','go',NULL);
INSERT INTO "fsm_audit" VALUES(78,NULL,6,5,1893456003000000,'event','ship','done','paused','completed','operator',NULL,0,'{"event":{"name":"shipped","data":{},"actor":"operator"}}','shipped',NULL);
INSERT INTO "fsm_audit" VALUES(79,NULL,7,4,1893456003000000,'cancel','review','review','paused','running','operator',NULL,NULL,'{"undo":true}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(80,NULL,11,4,1893456003000000,'cancel','review','review','paused','running','operator',NULL,NULL,'{"undo":true}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(81,NULL,7,5,1893456003000000,'begin','review','review','running','running','worker:host:15504',NULL,NULL,'{"began":{"step":"back","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(82,NULL,11,5,1893456003000000,'begin','review','review','running','running','worker:host:15504',NULL,NULL,'{"began":{"step":"back","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(83,NULL,7,6,1893456003000000,'undo','review','review','running','cancelled','operator',NULL,3000000,'{"step":"back","attempt":1,"checkpoint":{"visit":1,"kind":"undo"},"carried_out_by":"worker:host:15504"}',NULL,'back');
INSERT INTO "fsm_audit" VALUES(84,NULL,11,6,1893456003000000,'fail','review','review','running','error','worker:host:15504',NULL,NULL,'{"step":"back","attempt":1,"undoes":"charge","error":{"type":"Declined","message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"}}',NULL,'back');
INSERT INTO "fsm_audit" VALUES(85,NULL,8,4,1893456006000000,'cancel','review','review','paused','running','operator',NULL,NULL,'{"undo":true}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(86,NULL,5,4,1893456006000000,'pause','review','review','paused','paused','operator',NULL,NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(87,NULL,5,5,1893456006000000,'repair','review','charge','paused','paused','operator',NULL,6000000,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(88,NULL,5,6,1893456006000000,'resume','charge','charge','paused','running','operator',NULL,NULL,'{}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(89,NULL,25,1,1893456006000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(90,NULL,26,1,1893456006000000,'start',NULL,'charge',NULL,'started','operator',NULL,NULL,'{"set":{"notes":[]}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(91,NULL,26,2,1893456006000000,'begin','charge','charge','started','running','worker',NULL,NULL,'{"began":{"step":"act","attempt":1}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(92,NULL,19,4,1893456006000000,'cancel','fan','fan','paused','running','operator',NULL,NULL,'{"undo":true}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(93,NULL,27,1,1893456006000000,'start',NULL,'review',NULL,'paused','operator',NULL,NULL,'{"identifiers":{"customer":"7"}}',NULL,NULL);
INSERT INTO "fsm_audit" VALUES(94,NULL,27,2,1893456006000000,'event','review','review','paused','paused','ann',NULL,NULL,'{"event":{"name":"ok","data":{},"actor":"ann"},"approval":{"actors":["ann"],"needed":2,"roles":["credit"]},"awaits_more":true}','ok',NULL);
INSERT INTO "fsm_audit" VALUES(95,NULL,28,1,1893456006000000,'start',NULL,'done',NULL,'completed','operator',NULL,NULL,'{"adopted":true,"identifiers":{"customer":"9"},"forced":true,"invariants":["decided"]}',NULL,NULL);
CREATE TABLE fsm_branch_addresses (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	address TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	branch_id TEXT NOT NULL, 
	CONSTRAINT fsm_branch_addresses_pk PRIMARY KEY (instance_uid, visit, address, position)
);
CREATE TABLE fsm_branch_messages (
	seq INTEGER NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	sender_uid BIGINT NOT NULL, 
	sent_at BIGINT NOT NULL, 
	is_parked INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	body TEXT NOT NULL, 
	CONSTRAINT fsm_branch_messages_pk PRIMARY KEY (seq)
);
INSERT INTO "fsm_branch_messages" VALUES(1,21,19,1893456006000000,0,'order','{"verb":"cancel","actor":"operator","note":"''cancelled tree'' was cancelled"}');
CREATE TABLE fsm_branches (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	position BIGINT NOT NULL, 
	branch_uid BIGINT NOT NULL, 
	branch_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	failure TEXT, 
	CONSTRAINT fsm_branches_pk PRIMARY KEY (instance_uid, visit, position)
);
INSERT INTO "fsm_branches" VALUES(13,1,0,14,'children.rows.7157272','counted',NULL);
INSERT INTO "fsm_branches" VALUES(13,1,1,15,'children.child.7157272','live',NULL);
INSERT INTO "fsm_branches" VALUES(14,1,0,16,'children.rows.7157272.0.dbcd902','counted',NULL);
INSERT INTO "fsm_branches" VALUES(14,1,1,17,'children.rows.7157272.1.dbcd902','counted',NULL);
INSERT INTO "fsm_branches" VALUES(15,1,0,18,'children.child.7157272.order.0fb34b2','live',NULL);
INSERT INTO "fsm_branches" VALUES(19,1,0,20,'cancelled tree.rows.e816bd2','counted',NULL);
INSERT INTO "fsm_branches" VALUES(19,1,1,21,'cancelled tree.child.e816bd2','live',NULL);
INSERT INTO "fsm_branches" VALUES(20,1,0,22,'cancelled tree.rows.e816bd2.0.9e209f2','counted',NULL);
INSERT INTO "fsm_branches" VALUES(20,1,1,23,'cancelled tree.rows.e816bd2.1.9e209f2','counted',NULL);
INSERT INTO "fsm_branches" VALUES(21,1,0,24,'cancelled tree.child.e816bd2.order.c6ce632','live',NULL);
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
	result TEXT NOT NULL, 
	CONSTRAINT fsm_checkpoints_pk PRIMARY KEY (instance_uid, visit, kind), 
	CONSTRAINT fsm_checkpoints_kind CHECK (kind IN ('run', 'undo'))
);
INSERT INTO "fsm_checkpoints" VALUES(1,1,'run',3,'charge','charge','act',1,'fe843c967167a2f5af702777-1',1893456000000000,1893456000000000,'"fe843c967167a2f5af702777-1"');
INSERT INTO "fsm_checkpoints" VALUES(2,1,'run',3,'charge','charge','act',1,'b86d72a2ea2be52b4b345d4c-1',1893456000000000,1893456000000000,'"b86d72a2ea2be52b4b345d4c-1"');
INSERT INTO "fsm_checkpoints" VALUES(3,1,'run',3,'charge','charge','act',1,'6568f331d54f86b53978f3b5-1',1893456000000000,1893456000000000,'"6568f331d54f86b53978f3b5-1"');
INSERT INTO "fsm_checkpoints" VALUES(16,1,'run',3,'rows','rows','act',1,'65395f6cea29cd6a13c7f490-1',1893456000000000,1893456000000000,'"65395f6cea29cd6a13c7f490-1"');
INSERT INTO "fsm_checkpoints" VALUES(17,1,'run',3,'rows','rows','act',1,'25c5e41e212001aa9125d5c8-1',1893456000000000,1893456000000000,'"25c5e41e212001aa9125d5c8-1"');
INSERT INTO "fsm_checkpoints" VALUES(22,1,'run',3,'rows','rows','act',1,'4298353414bcee4cc565cdae-1',1893456000000000,1893456000000000,'"4298353414bcee4cc565cdae-1"');
INSERT INTO "fsm_checkpoints" VALUES(4,1,'run',3,'charge','charge','act',1,'aeff83dba419c10c6c168568-1',1893456000000000,1893456000000000,'"aeff83dba419c10c6c168568-1"');
INSERT INTO "fsm_checkpoints" VALUES(23,1,'run',3,'rows','rows','act',1,'c2f414ccae9bc66ea012741e-1',1893456000000000,1893456000000000,'"c2f414ccae9bc66ea012741e-1"');
INSERT INTO "fsm_checkpoints" VALUES(5,1,'run',3,'charge','charge','act',1,'a48e9b50169df0958bc9c72f-1',1893456000000000,1893456000000000,'"a48e9b50169df0958bc9c72f-1"');
INSERT INTO "fsm_checkpoints" VALUES(6,1,'run',3,'charge','charge','act',1,'f93d420e81adf4355dd891ae-1',1893456000000000,1893456000000000,'"f93d420e81adf4355dd891ae-1"');
INSERT INTO "fsm_checkpoints" VALUES(7,1,'run',3,'charge','charge','act',1,'1fd304a266b818eac80ebbff-1',1893456000000000,1893456000000000,'"1fd304a266b818eac80ebbff-1"');
INSERT INTO "fsm_checkpoints" VALUES(8,1,'run',3,'charge','charge','act',1,'b7abbe89199eb2eaee87692d-1',1893456000000000,1893456000000000,'"b7abbe89199eb2eaee87692d-1"');
INSERT INTO "fsm_checkpoints" VALUES(14,1,'run',4,'rows','rows','for_each',0,'dbcd9086ae5ac16e88a2f8de-1',1893456000000000,1893456000000000,'["65395f6cea29cd6a13c7f490-1","25c5e41e212001aa9125d5c8-1"]');
INSERT INTO "fsm_checkpoints" VALUES(20,1,'run',5,'rows','rows','for_each',0,'9e209f2b45e0540a6ce73039-1',1893456000000000,1893456000000000,'["4298353414bcee4cc565cdae-1","c2f414ccae9bc66ea012741e-1"]');
INSERT INTO "fsm_checkpoints" VALUES(11,1,'run',3,'charge','charge','act',1,'93fbe82719f695b0842f0ec1-1',1893456000000000,1893456000000000,'"93fbe82719f695b0842f0ec1-1"');
INSERT INTO "fsm_checkpoints" VALUES(18,1,'run',3,'charge','charge','act',1,'a5329a31cfebc12b6a8ef019-1',1893456000000000,1893456000000000,'"a5329a31cfebc12b6a8ef019-1"');
INSERT INTO "fsm_checkpoints" VALUES(24,1,'run',3,'charge','charge','act',1,'f0facc6e72ae8dcaed55fa3a-1',1893456000000000,1893456000000000,'"f0facc6e72ae8dcaed55fa3a-1"');
INSERT INTO "fsm_checkpoints" VALUES(7,1,'undo',6,NULL,'charge','back',1,'1fd304a266b818eac80ebbff-1-undo',1893456003000000,1893456003000000,'null');
CREATE TABLE fsm_debts (
	seq INTEGER NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	origin_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	idempotency_key TEXT NOT NULL, 
	effect INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	result TEXT, 
	CONSTRAINT fsm_debts_pk PRIMARY KEY (seq), 
	CONSTRAINT fsm_debts_status CHECK (status = 'owed' OR status = 'urgent' OR status = 'paid')
);
INSERT INTO "fsm_debts" VALUES(1,1,1,1,'charge','fe843c967167a2f5af702777-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(2,2,2,1,'charge','b86d72a2ea2be52b4b345d4c-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(3,3,3,1,'charge','6568f331d54f86b53978f3b5-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(4,13,16,1,'rows','65395f6cea29cd6a13c7f490-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(5,13,17,1,'rows','25c5e41e212001aa9125d5c8-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(6,19,22,1,'rows','4298353414bcee4cc565cdae-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(7,4,4,1,'charge','aeff83dba419c10c6c168568-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(8,19,23,1,'rows','c2f414ccae9bc66ea012741e-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(9,5,5,1,'charge','a48e9b50169df0958bc9c72f-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(14,18,18,1,'charge','a5329a31cfebc12b6a8ef019-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(15,24,24,1,'charge','f0facc6e72ae8dcaed55fa3a-1',3,'owed',NULL);
INSERT INTO "fsm_debts" VALUES(16,7,7,1,'charge','1fd304a266b818eac80ebbff-1',3,'paid',NULL);
INSERT INTO "fsm_debts" VALUES(17,11,11,1,'charge','93fbe82719f695b0842f0ec1-1',3,'paid',NULL);
INSERT INTO "fsm_debts" VALUES(18,8,8,1,'charge','b7abbe89199eb2eaee87692d-1',3,'paid',NULL);
CREATE TABLE fsm_deliveries (
	notification_id BIGINT NOT NULL, 
	sink TEXT NOT NULL, failures INTEGER, 
	CONSTRAINT fsm_deliveries_pk PRIMARY KEY (notification_id, sink)
);
INSERT INTO "fsm_deliveries" VALUES(1,'031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb',NULL);
INSERT INTO "fsm_deliveries" VALUES(2,'031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb',NULL);
INSERT INTO "fsm_deliveries" VALUES(3,'031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb',NULL);
CREATE TABLE fsm_early_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest TEXT NOT NULL, 
	process TEXT NOT NULL, 
	identifier TEXT NOT NULL, 
	value TEXT NOT NULL, 
	event TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	sent_at BIGINT NOT NULL, 
	lapses_at BIGINT NOT NULL, 
	alerted_at BIGINT, 
	data TEXT NOT NULL
);
INSERT INTO "fsm_early_events" VALUES(1,'c7e5972b0b60fcb2f05bca8e4d283d91','loan','customer','8','news','early','operator',NULL,1893456006000000,1894060806000000,NULL,'{"amount":{"$decimal":"19.90"}}');
CREATE TABLE fsm_event_keys (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	CONSTRAINT fsm_event_keys_pk PRIMARY KEY (instance_uid, name, "key")
);
INSERT INTO "fsm_event_keys" VALUES(3,'shipped','parcel');
CREATE TABLE fsm_feed_members (
	instance_uid BIGINT NOT NULL, 
	feed TEXT NOT NULL, 
	CONSTRAINT fsm_feed_members_pk PRIMARY KEY (instance_uid, feed)
);
CREATE TABLE fsm_feeds (
	name TEXT NOT NULL, 
	filter TEXT NOT NULL, 
	place TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	is_subscribed BOOLEAN NOT NULL, 
	alert_after BIGINT, 
	token TEXT, 
	reader TEXT, 
	leased_until BIGINT NOT NULL, 
	offered TEXT, 
	failures INTEGER NOT NULL, 
	retry_at BIGINT, 
	error_type TEXT, 
	error TEXT, 
	missed BIGINT NOT NULL, 
	CONSTRAINT fsm_feeds_pk PRIMARY KEY (name)
);
CREATE TABLE fsm_frames (
	instance_uid BIGINT NOT NULL, 
	digest TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_frames_pk PRIMARY KEY (instance_uid, digest)
);
INSERT INTO "fsm_frames" VALUES(13,'a1ad9fb58af6d8373c282fe66dfa6bb6','["rows","child"]');
INSERT INTO "fsm_frames" VALUES(13,'88241f28f80e95d6fc404f4d2c975284','{"fate":"","data":null}');
INSERT INTO "fsm_frames" VALUES(14,'49a64717d5d4cb19952e6eac2946415c','[1,2]');
INSERT INTO "fsm_frames" VALUES(15,'02eb6dda14f461f3c605a22faf4f6ca9','[{"fate":"","data":null}]');
INSERT INTO "fsm_frames" VALUES(19,'a1ad9fb58af6d8373c282fe66dfa6bb6','["rows","child"]');
INSERT INTO "fsm_frames" VALUES(19,'88241f28f80e95d6fc404f4d2c975284','{"fate":"","data":null}');
INSERT INTO "fsm_frames" VALUES(20,'49a64717d5d4cb19952e6eac2946415c','[1,2]');
INSERT INTO "fsm_frames" VALUES(21,'02eb6dda14f461f3c605a22faf4f6ca9','[{"fate":"","data":null}]');
CREATE TABLE fsm_given_up (
	token TEXT NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	holder_uid BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	visit BIGINT NOT NULL, 
	step TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	began_at BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	pool TEXT, 
	running_until BIGINT, 
	released_at BIGINT NOT NULL, 
	CONSTRAINT fsm_given_up_pk PRIMARY KEY (token)
);
CREATE TABLE fsm_identifier_keys (
	digest TEXT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	taker_uid BIGINT, 
	CONSTRAINT fsm_identifier_keys_pk PRIMARY KEY (digest)
);
INSERT INTO "fsm_identifier_keys" VALUES('a6726c99b1b34b3ae6a95fbc4679815e',1894060806000000,NULL);
CREATE TABLE fsm_identifiers (
	digest TEXT NOT NULL, 
	holder_uid BIGINT NOT NULL, 
	touched_at BIGINT NOT NULL, 
	ended_at BIGINT, 
	awaited_until BIGINT, 
	CONSTRAINT fsm_identifiers_pk PRIMARY KEY (digest)
);
INSERT INTO "fsm_identifiers" VALUES('e6fc9d6f0e68696dd4671ebd463348b0',27,1893456006000000,NULL,NULL);
INSERT INTO "fsm_identifiers" VALUES('c47dd525dfa0a707585777aab1d18a77',0,1893456006000000,1893456006000000,NULL);
INSERT INTO "fsm_identifiers" VALUES('c7e5972b0b60fcb2f05bca8e4d283d91',0,1893456006000000,NULL,1894060806000000);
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
	lease_token TEXT, 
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
	parent_link TEXT, 
	trace TEXT, 
	progress TEXT NOT NULL, format INTEGER DEFAULT '2' NOT NULL, signature TEXT, company TEXT, frees_id INTEGER, tenant TEXT, priority INTEGER DEFAULT '5' NOT NULL, lane TEXT, tenant_lane TEXT, final_state TEXT, tenant_name TEXT, erase_at BIGINT, 
	CONSTRAINT fsm_instances_id UNIQUE (id), 
	CONSTRAINT fsm_instances_status CHECK (CASE status WHEN 'running' THEN reason IS NOT NULL AND (reason = 'executing' OR reason = 'ready' OR reason = 'retrying' OR reason = 'undoing') WHEN 'paused' THEN reason IS NOT NULL AND (reason = 'waiting' OR reason = 'children' OR reason = 'operator') ELSE reason IS NULL AND (status = 'started' OR status = 'error' OR status = 'completed' OR status = 'cancelled') END), 
	CONSTRAINT fsm_instances_lease_ends CHECK (lease_token IS NULL OR (due_at IS NOT NULL AND ready_at IS NULL)), 
	CONSTRAINT fsm_instances_final_rests CHECK (status NOT IN ('completed', 'cancelled') OR (due_at IS NULL AND ready_at IS NULL))
);
INSERT INTO "fsm_instances" VALUES(1,'on an old revision','fe843c967167a2f5af702777','order',1,'vet','paused','waiting',3,1893456000000000,1893456000000000,NULL,1898640000000000,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1898640600000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(2,'moved','b86d72a2ea2be52b4b345d4c','order',2,'review','paused','waiting',4,1893456000000000,1893456003000000,NULL,1898640000000000,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1898640600000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"first_revision":1,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(3,'waiting','6568f331d54f86b53978f3b5','order',2,'review','paused','waiting',4,1893456000000000,1893456003000000,NULL,1898640000000000,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1898640600000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"kept":{"shipped":1},"next_lapse":1924992003000000}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(4,'held','aeff83dba419c10c6c168568','order',2,'review','paused','operator',4,1893456000000000,1893456003000000,NULL,NULL,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1893542403000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,4],"timers":[1898640000000000],"holds":["held"],"undos_owed":1}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(5,'ready','a48e9b50169df0958bc9c72f','order',2,'charge','running','ready',6,1893456000000000,1893456006000000,NULL,1901232000000000,1893456006000000,'order/act',NULL,'bank',1901232000000000,NULL,1893456006000000,1893456606000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":3,"entered":[1893456006000000,5],"arrived":[1893456006000000,5],"moved":[1893456006000000,6],"resumed_at":1893456006000000,"step":{"kind":"run","state":"charge","visit":3,"stage":{"is":"Queued","not_before":1893456006000000}},"undos_owed":1}',2,'order/act(fate) ',NULL,NULL,NULL,5,'/order/5/bank//',NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(6,'completed','f93d420e81adf4355dd891ae','order',2,'done','completed',NULL,5,1893456000000000,1893456003000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456003000000,NULL,1971216003000000,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":4,"entered":[1893456003000000,5],"arrived":[1893456003000000,5],"moved":[1893456003000000,5]}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(7,'cancelled','1fd304a266b818eac80ebbff','order',2,'review','cancelled',NULL,6,1893456000000000,1893456003000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456003000000,NULL,1971216003000000,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,6],"timers":[1898640000000000],"cancel":{"is":"Done"}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,'review',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(8,'undoing','b7abbe89199eb2eaee87692d','order',2,'review','running','undoing',4,1893456000000000,1893456006000000,NULL,NULL,1893456006000000,'order/back',NULL,NULL,NULL,NULL,1893456006000000,1893456606000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456006000000,4],"timers":[1898640000000000],"undo":{"kind":"undo","state":"charge","visit":1,"stage":{"is":"Queued","not_before":1893456006000000},"key":"b7abbe89199eb2eaee87692d-1-undo"},"cancel":{"is":"Undoing","actor":"operator"}}',2,'order/back(fate)? ',NULL,NULL,NULL,5,'order',NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(9,'retries','15f5a991103db0ab44e30299','order',2,'charge','running','retrying',3,1893456000000000,1893456000000000,NULL,1901232000000000,1893459491149023,'order/act',NULL,'bank',1893459491149023,NULL,1893456000000000,1893459600000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"BackingOff","not_before":1893459491149023},"key":"15f5a991103db0ab44e30299-1","effect":1,"attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"OSError"}}',2,'order/act(fate) ',NULL,NULL,NULL,5,'/order/5/bank//',NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(10,'fails','2fb663b90d6c797e7c77b25a','order',2,'charge','error',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,1901232000000000,NULL,1893456000000000,NULL,NULL,'Declined',NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"Stopped"},"key":"2fb663b90d6c797e7c77b25a-1","attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"Declined"},"error":{"lineage":["Declined","PermanentError","Exception","BaseException"],"message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"},"failing":{"visit":1,"type":"Declined","since":1893456000000000}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(11,'undo fails','93fbe82719f695b0842f0ec1','order',2,'review','error',NULL,6,1893456000000000,1893456003000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456003000000,NULL,NULL,'Declined',NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456003000000,6],"timers":[1898640000000000],"undo":{"kind":"undo","state":"charge","visit":1,"stage":{"is":"Stopped"},"key":"93fbe82719f695b0842f0ec1-1-undo","attempt":1,"failures":1,"first_began_at":1893456003000000,"first_version":4,"began_at":1893456003000000,"last_error":"Declined"},"cancel":{"is":"Undoing","actor":"operator"},"error":{"lineage":["Declined","PermanentError","Exception","BaseException"],"message":"as it was told to","traceback":"tests.support.processes.Declined: as it was told to\n"},"failing":{"visit":2,"type":"Declined","since":1893456003000000}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(12,'in doubt','6fdadd8eeda99e1ff9f33699','payout',1,'send','error',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,'OutcomeUnknown',NULL,NULL,NULL,NULL,NULL,'{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,3],"step":{"kind":"run","state":"send","visit":1,"stage":{"is":"Stopped"},"key":"6fdadd8eeda99e1ff9f33699-1","effect":1,"doubts":1,"attempt":1,"failures":1,"first_began_at":1893456000000000,"first_version":1,"began_at":1893456000000000,"last_error":"OSError"},"error":{"lineage":["OutcomeUnknown"],"message":"act may or may not have happened: OSError: as it was told to","traceback":"OSError: as it was told to\n","cause":{"lineage":["OSError","Exception","BaseException"],"message":"as it was told to"}},"failing":{"visit":1,"type":"OutcomeUnknown","since":1893456000000000}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(13,'children','7157275aa759ac9aa8947d82','tree',1,'fan','paused','children',3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"fan","visit":1,"stage":{"is":"Waiting","counted_at":1893456000000000},"size":2,"needed":2,"most_live":2,"items":"a1ad9fb58af6d8373c282fe66dfa6bb6","started":2,"counts":{"live":1,"counted":1},"output_size":59,"last_grown":"the 2 of ''fan/rows/rows'' in ''tree'', for ''children.rows.7157272''"},"undos_owed":2,"frozen":{"input":"88241f28f80e95d6fc404f4d2c975284","vars":"","steps":""}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(14,'children.rows.7157272','dbcd9086ae5ac16e88a2f8de','tree',1,'done','completed',NULL,4,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,13,13,'fan/rows','{"parent_id":"children","state":"fan","visit":1,"position":0,"depth":1,"name":"rows","ancestors":[13],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,4],"arrived":[1893456000000000,4],"moved":[1893456000000000,4],"moves_in_a_row":1,"has_rested":true,"reported":"counted","frozen":{"input":"","vars":""}}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(15,'children.child.7157272','0fb34b6648adab9259c30460','tree',1,'child','paused','children',2,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,13,13,'fan/child','{"parent_id":"children","state":"fan","visit":1,"position":1,"depth":1,"name":"child","ancestors":[13],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"child","visit":1,"stage":{"is":"Waiting"},"size":1,"needed":1,"most_live":1,"items":"02eb6dda14f461f3c605a22faf4f6ca9","started":1,"counts":{"live":1}}}',2,NULL,NULL,1,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(16,'children.rows.7157272.0.dbcd902','65395f6cea29cd6a13c7f490','tree',1,'done','completed',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,14,13,'fan/rows/rows/do','{"parent_id":"children.rows.7157272","state":"rows","visit":1,"position":0,"depth":2,"index":0,"ancestors":[13,14],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(17,'children.rows.7157272.1.dbcd902','25c5e41e212001aa9125d5c8','tree',1,'done','completed',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,14,13,'fan/rows/rows/do','{"parent_id":"children.rows.7157272","state":"rows","visit":1,"position":1,"depth":2,"index":1,"ancestors":[13,14],"frames":[[13,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(18,'children.child.7157272.order.0fb34b2','a5329a31cfebc12b6a8ef019','order',2,'review','paused','waiting',3,1893456000000000,1893456000000000,NULL,1898640000000000,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1898640600000000,NULL,NULL,15,13,NULL,'{"parent_id":"children.child.7157272","state":"child","visit":1,"position":0,"depth":2,"ancestors":[13,15]}',NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"has_rested":true}',2,NULL,NULL,1,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(19,'cancelled tree','e816bd344347355958b523dd','tree',1,'fan','running','undoing',4,1893456000000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456006000000,4],"join":{"state":"fan","visit":1,"stage":{"is":"Dismissed"},"size":2,"needed":2,"most_live":2,"items":"a1ad9fb58af6d8373c282fe66dfa6bb6","started":2,"counts":{"live":1,"counted":1},"output_size":59,"last_grown":"the 2 of ''fan/rows/rows'' in ''tree'', for ''cancelled tree.rows.e816bd2''"},"cancel":{"is":"Draining","actor":"operator"},"undos_owed":2,"frozen":{"input":"88241f28f80e95d6fc404f4d2c975284","vars":"","steps":""}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(20,'cancelled tree.rows.e816bd2','9e209f2b45e0540a6ce73039','tree',1,'done','completed',NULL,5,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,19,19,'fan/rows','{"parent_id":"cancelled tree","state":"fan","visit":1,"position":0,"depth":1,"name":"rows","ancestors":[19],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,5],"arrived":[1893456000000000,5],"moved":[1893456000000000,5],"moves_in_a_row":1,"has_rested":true,"reported":"counted","frozen":{"input":"","vars":""}}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(21,'cancelled tree.child.e816bd2','c6ce63130c6e97287e71fda4','tree',1,'child','paused','children',2,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,19,19,'fan/child','{"parent_id":"cancelled tree","state":"fan","visit":1,"position":1,"depth":1,"name":"child","ancestors":[19],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":1,"entered":[1893456000000000,1],"arrived":[1893456000000000,1],"moved":[1893456000000000,1],"join":{"state":"child","visit":1,"stage":{"is":"Waiting"},"size":1,"needed":1,"most_live":1,"items":"02eb6dda14f461f3c605a22faf4f6ca9","started":1,"counts":{"live":1}}}',2,NULL,NULL,1,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(22,'cancelled tree.rows.e816bd2.0.9e209f2','4298353414bcee4cc565cdae','tree',1,'done','completed',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,20,19,'fan/rows/rows/do','{"parent_id":"cancelled tree.rows.e816bd2","state":"rows","visit":1,"position":0,"depth":2,"index":0,"ancestors":[19,20],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(23,'cancelled tree.rows.e816bd2.1.9e209f2','c2f414ccae9bc66ea012741e','tree',1,'done','completed',NULL,3,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456000000000,NULL,NULL,NULL,20,19,'fan/rows/rows/do','{"parent_id":"cancelled tree.rows.e816bd2","state":"rows","visit":1,"position":1,"depth":2,"index":1,"ancestors":[19,20],"frames":[[19,"input","88241f28f80e95d6fc404f4d2c975284"]]}',NULL,'{"setup":"done","visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"moves_in_a_row":1,"has_rested":true,"reported":"counted"}',2,NULL,NULL,1,NULL,5,NULL,NULL,'done',NULL,NULL);
INSERT INTO "fsm_instances" VALUES(24,'cancelled tree.child.e816bd2.order.c6ce632','f0facc6e72ae8dcaed55fa3a','order',2,'review','paused','waiting',3,1893456000000000,1893456000000000,NULL,1898640000000000,NULL,NULL,NULL,NULL,1898640000000000,NULL,1893456000000000,1898640600000000,NULL,NULL,21,19,NULL,'{"parent_id":"cancelled tree.child.e816bd2","state":"child","visit":1,"position":0,"depth":2,"ancestors":[19,21]}',NULL,'{"setup":"done","deadline":1901232000000000,"visit":2,"entered":[1893456000000000,3],"arrived":[1893456000000000,3],"moved":[1893456000000000,3],"timers":[1898640000000000],"undos_owed":1,"has_rested":true}',2,NULL,NULL,1,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(25,'started','c9599578c5fb86b00dcb000d','order',2,'charge','started',NULL,1,1893456006000000,1893456006000000,NULL,1901232006000000,1893456006000000,'order/act',NULL,'bank',1901232006000000,NULL,1893456006000000,1893456606000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232006000000,"visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,1],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"Queued","not_before":1893456006000000}}}',2,'order/act(fate) ',NULL,NULL,NULL,5,'/order/5/bank//',NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(26,'executing','046d74a3fdee6ccef4ac7758','order',2,'charge','running','executing',2,1893456006000000,1893456006000000,'of a worker that died',1893456036000000,NULL,NULL,NULL,'bank',1901232006000000,NULL,1893456006000000,1893456636000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","deadline":1901232006000000,"visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,2],"step":{"kind":"run","state":"charge","visit":1,"stage":{"is":"InFlight"},"key":"046d74a3fdee6ccef4ac7758-1","attempt":1,"first_began_at":1893456006000000,"first_version":1,"began_at":1893456006000000}}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(27,'loan','a0e37db400187ad32ce01826','loan',1,'review','paused','waiting',2,1893456006000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456006000000,1894233606000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,2],"task":{"opened_at":1893456006000000,"due":1894233606000000,"approvals":{"ok":["ann"]},"approved_title":"fe82cb229e29dfc8"},"listed":"4e389648f3af7561"}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "fsm_instances" VALUES(28,'forced','bd5addee3f24643153541354','loan',1,'done','completed',NULL,1,1893456006000000,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1893456006000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"setup":"done","visit":1,"entered":[1893456006000000,1],"arrived":[1893456006000000,1],"moved":[1893456006000000,1]}',2,NULL,NULL,NULL,NULL,5,NULL,NULL,'done',NULL,NULL);
CREATE TABLE fsm_keyring (
	version BIGINT NOT NULL, 
	body TEXT NOT NULL, 
	CONSTRAINT fsm_keyring_pk PRIMARY KEY (version)
);
CREATE TABLE fsm_labels (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_labels_pk PRIMARY KEY (instance_uid, name)
);
INSERT INTO "fsm_labels" VALUES(1,'id','on an old revision');
INSERT INTO "fsm_labels" VALUES(2,'id','moved');
INSERT INTO "fsm_labels" VALUES(27,'customer','7');
INSERT INTO "fsm_labels" VALUES(28,'customer','9');
CREATE TABLE fsm_mailbox (
	instance_uid BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	note TEXT, 
	sent_at BIGINT NOT NULL, 
	lapses_at BIGINT, 
	data TEXT NOT NULL, identifier TEXT, 
	CONSTRAINT fsm_mailbox_pk PRIMARY KEY (instance_uid, version)
);
INSERT INTO "fsm_mailbox" VALUES(3,4,'shipped','operator',NULL,1893456003000000,1924992003000000,'{}',NULL);
CREATE TABLE fsm_moves (
	id TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	peer TEXT NOT NULL, 
	CONSTRAINT fsm_moves_pk PRIMARY KEY (id)
);
CREATE TABLE fsm_notifications (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	cause TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	is_recovery INTEGER NOT NULL, 
	still_open INTEGER NOT NULL, 
	body TEXT NOT NULL
);
INSERT INTO "fsm_notifications" VALUES(1,'["order", "charge", "error", "Declined"]',1893456006000000,0,1,'{"key":"8cdd77c6b3699ec891920f7e","kind":"error","process":"order","state":"charge","error":"Declined","count":1,"instance_ids":["fails"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''order'' in error (Declined) at ''charge''\nSince: 2030-01-01 00:00:00 UTC\nWhy: Declined: ''as it was told to''\nWhich: ''fails''\nLook: fsm show fails\nOnce the cause is gone: fsm resume --process order --state charge --status error --error Declined\nTo stop the reminders: fsm ack --process order --state charge --kind error --error Declined"}');
INSERT INTO "fsm_notifications" VALUES(2,'["order", "review", "error", "Declined"]',1893456006000000,0,1,'{"key":"fab3f7c85c972a791baaef87","kind":"error","process":"order","state":"review","error":"Declined","count":1,"instance_ids":["undo fails"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''order'' in error (Declined) at ''review''\nSince: 2030-01-01 00:00:03 UTC\nWhy: the undo back failed with Declined: ''as it was told to''\nWhich: ''undo fails''\nLook: fsm show ''undo fails''\nOnce the cause is gone: fsm resume --process order --state review --status error --error Declined\nTo stop the reminders: fsm ack --process order --state review --kind error --error Declined"}');
INSERT INTO "fsm_notifications" VALUES(3,'["payout", "send", "error", "OutcomeUnknown"]',1893456006000000,0,1,'{"key":"a0035901bfd603ce43d8d8c3","kind":"error","process":"payout","state":"send","error":"OutcomeUnknown","count":1,"instance_ids":["in doubt"],"resolved":false,"still_open":1,"text":"Stuck: 1 instance of ''payout'' in error (OutcomeUnknown) at ''send''\nSince: 2030-01-01 00:00:00 UTC\nWhy: OutcomeUnknown: ''act may or may not have happened: OSError: as it was told to''\nWhich: ''in doubt''\nLook: fsm show ''in doubt''\nFind out whether it happened. If so: fsm resume ID --result JSON. If not: fsm resume ID --force\nTo stop the reminders: fsm ack --process payout --state send --kind error --error OutcomeUnknown"}');
CREATE TABLE fsm_pool_tenants (
	pool TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	next_at BIGINT NOT NULL, 
	CONSTRAINT fsm_pool_tenants_pk PRIMARY KEY (pool, tenant)
);
CREATE TABLE fsm_pool_verdicts (
	seq INTEGER NOT NULL, 
	pool TEXT NOT NULL, 
	body TEXT NOT NULL, 
	CONSTRAINT fsm_pool_verdicts_pk PRIMARY KEY (seq)
);
CREATE TABLE fsm_pools (
	name TEXT NOT NULL, 
	next_at BIGINT NOT NULL, 
	allowance TEXT NOT NULL, 
	breaker TEXT, 
	offers TEXT, 
	reopened_at BIGINT, 
	paused_at BIGINT, 
	changed_by TEXT, 
	changed_at BIGINT, 
	note TEXT, 
	CONSTRAINT fsm_pools_pk PRIMARY KEY (name)
);
INSERT INTO "fsm_pools" VALUES('bank',1893455999993260,'{"concurrency":5,"rate":"1000/s","gap":1020,"slack":20000,"per_tenant":null,"breaker":null}',NULL,NULL,0,NULL,NULL,NULL,NULL);
CREATE TABLE fsm_progress (
	instance_uid BIGINT NOT NULL, 
	visit BIGINT NOT NULL, 
	is_undo INTEGER NOT NULL, 
	saved_at BIGINT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_progress_pk PRIMARY KEY (instance_uid)
);
CREATE TABLE fsm_receipt_items (
	"key" TEXT NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	refusal TEXT, 
	CONSTRAINT fsm_receipt_items_pk PRIMARY KEY ("key", instance_uid)
);
CREATE TABLE fsm_receipts (
	"key" TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	seen_at BIGINT NOT NULL, 
	body TEXT NOT NULL, 
	instance_id TEXT, 
	CONSTRAINT fsm_receipts_pk PRIMARY KEY ("key")
);
CREATE TABLE fsm_refusals (
	instance_uid BIGINT NOT NULL, 
	seq BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	event TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	CONSTRAINT fsm_refusals_pk PRIMARY KEY (instance_uid, seq)
);
INSERT INTO "fsm_refusals" VALUES(27,1,2,1893456006000000,'review','ok','bo','the task needs the role credit');
CREATE TABLE fsm_revisions (
	process TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	definition TEXT NOT NULL, 
	created_at BIGINT NOT NULL, parameters TEXT, 
	CONSTRAINT fsm_revisions_pk PRIMARY KEY (process, revision), 
	CONSTRAINT fsm_revisions_digest UNIQUE (process, digest)
);
INSERT INTO "fsm_revisions" VALUES('order',1,'f68d0269839ba4e1fc9f349dd86507eeeafcfc94b13223c2c1df0b177824d654','{"name":"order","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"vars":{"notes":[]},"initial":"charge","states":{"charge":{"run":"act","args":{"fate":"=input.fate"},"retry":{"delay":{"$microseconds":3600000000}},"undo":{"run":"back"},"pool":"bank","next":[{"to":"vet"}]},"vet":{"on":{"go":[{"to":"ship","append":{"notes":"=event.actor"}}]},"after":[{"delay":{"$microseconds":5184000000000}}]},"ship":{"on":{"shipped":[{"to":"done"}]}},"done":{"end":"completed","output":"=[steps.charge, input.data]"}},"deadline":{"delay":{"$microseconds":7776000000000}},"watchdog":{"error":{"$microseconds":0}},"keep_for":{"$microseconds":77760000000000},"pools":{"bank":{"concurrency":5,"rate":"1000/s"}}}',1893456000000000,'{"act":["fate"],"back":["fate"]}');
INSERT INTO "fsm_revisions" VALUES('order',2,'29d4cb3e11fc57fbc8bc07b57b9c3feb6540c03596b105cdef230075dc7ac578','{"name":"order","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"vars":{"notes":[]},"initial":"charge","states":{"charge":{"run":"act","args":{"fate":"=input.fate"},"retry":{"delay":{"$microseconds":3600000000}},"undo":{"run":"back"},"pool":"bank","next":[{"to":"review"}]},"review":{"on":{"go":[{"to":"ship","append":{"notes":"=event.actor"}}]},"after":[{"delay":{"$microseconds":5184000000000}}]},"ship":{"on":{"shipped":[{"to":"done"}]}},"done":{"end":"completed","output":"=[steps.charge, input.data]"}},"deadline":{"delay":{"$microseconds":7776000000000}},"watchdog":{"error":{"$microseconds":0}},"keep_for":{"$microseconds":77760000000000},"pools":{"bank":{"concurrency":5,"rate":"1000/s"}}}',1893456000000000,'{"act":["fate"],"back":["fate"]}');
INSERT INTO "fsm_revisions" VALUES('payout',1,'1c31a982a9d8c91dcfab5bc81754c169e18082bc5d39b8a2bf07f600262a4e7c','{"name":"payout","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"initial":"send","states":{"send":{"run":"act","args":{"fate":"=input.fate"},"delivery":"at_most_once","undo":{"run":"back"},"next":[{"to":"done"}]},"done":{"end":"completed"}},"schedule":[{"cron":"0 9 1 2 *","timezone":"Europe/Lisbon"}]}',1893456000000000,'{"act":["fate"],"back":["fate"]}');
INSERT INTO "fsm_revisions" VALUES('tree',1,'a4c9997a666959c4d6b37106eda03f15da52e5b046ff8a8ab0f0e2b9c0cc5c59','{"name":"tree","input":{"fate":{"type":"str","default":""},"data":{"type":"any","default":null}},"initial":"fan","states":{"fan":{"parallel":{"rows":{"for_each":[1,2],"do":{"run":"act","args":{"fate":"=input.fate"},"undo":{"run":"back"}}},"child":{"call":"order"}},"next":[{"to":"done"}]},"done":{"end":"completed"}}}',1893456000000000,'{"act":["fate"],"back":["fate"]}');
INSERT INTO "fsm_revisions" VALUES('loan',1,'50555d37351f41c49cd31d194ecc143d32a0d269d4aef30cc05d346b40d815ce','{"name":"loan","identifiers":{"customer":"=input.customer"},"labels":{"customer":"=input.customer"},"initial":"review","states":{"review":{"task":{"roles":["credit"],"approvals":{"ok":2},"due":{"$microseconds":777600000000}},"on":{"ok":[{"to":"done"}]}},"done":{"end":"completed"}},"on":{"news":[{"append":{"news":"=event.data"}}]},"invariants":{"decided":{"state":"done","only_after":{"state":"review","event":"ok"}}}}',1893456006000000,'{}');
CREATE TABLE fsm_revisions_in_force (
	process TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	CONSTRAINT fsm_revisions_in_force_pk PRIMARY KEY (process)
);
INSERT INTO "fsm_revisions_in_force" VALUES('order',2);
INSERT INTO "fsm_revisions_in_force" VALUES('payout',1);
INSERT INTO "fsm_revisions_in_force" VALUES('tree',1);
CREATE TABLE fsm_schedules (
	process TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	next_at BIGINT, 
	last_id TEXT, owed_from BIGINT, owed_until BIGINT, rolled_back_at BIGINT, 
	CONSTRAINT fsm_schedules_pk PRIMARY KEY (process, "key")
);
INSERT INTO "fsm_schedules" VALUES('payout','cbb419ee',1,1896166800000000,NULL,NULL,NULL,NULL);
CREATE TABLE fsm_schema_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fsm_schema_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fsm_schema_version" VALUES('0002');
CREATE TABLE fsm_sinks (
	sink TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	lease TEXT, 
	leased_until BIGINT NOT NULL, seen_at BIGINT, 
	CONSTRAINT fsm_sinks_pk PRIMARY KEY (sink)
);
INSERT INTO "fsm_sinks" VALUES('031a69a7229a4e06d62f12a5ee83cf137b3a1eb6dae9dd1bd7bbbfa8d1eca9eb',1893452406000000,'73e9cdb99266',0,1893456006000000);
CREATE TABLE fsm_stamps (
	name TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	CONSTRAINT fsm_stamps_pk PRIMARY KEY (name)
);
INSERT INTO "fsm_stamps" VALUES('watchdog',1893456006000000);
CREATE TABLE fsm_tasks (
	instance_uid BIGINT NOT NULL, 
	role TEXT NOT NULL, 
	due_at BIGINT NOT NULL, 
	process TEXT NOT NULL, 
	barred TEXT NOT NULL, 
	shown TEXT NOT NULL, 
	CONSTRAINT fsm_tasks_pk PRIMARY KEY (instance_uid, role)
);
INSERT INTO "fsm_tasks" VALUES(27,'credit',1894233606000000,'loan','
ann
','{"state":"review","title":"review","roles":["credit"],"opened_at":1893456006000000,"needed":{"ok":2},"approvals":{"ok":["ann"]}}');
CREATE TABLE fsm_tokens (
	digest TEXT NOT NULL, 
	instance_uid BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	is_lookup INTEGER NOT NULL, 
	lease BIGINT NOT NULL, 
	heard_until BIGINT NOT NULL, 
	CONSTRAINT fsm_tokens_pk PRIMARY KEY (digest)
);
CREATE TABLE fsm_used_ids (
	digest TEXT NOT NULL, 
	process TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	input TEXT NOT NULL, 
	CONSTRAINT fsm_used_ids_pk PRIMARY KEY (digest)
);
CREATE TABLE fsm_values (
	instance_uid BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT fsm_values_pk PRIMARY KEY (instance_uid, name)
);
INSERT INTO "fsm_values" VALUES(1,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(1,'labels','{"id":"on an old revision"}');
INSERT INTO "fsm_values" VALUES(1,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(2,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(2,'labels','{"id":"moved"}');
INSERT INTO "fsm_values" VALUES(2,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(3,'input','{"fate":"waiting","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(3,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(4,'input','{"fate":"held","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(4,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(5,'input','{"fate":"ready","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(5,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(6,'input','{"fate":"completed","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(6,'vars','{"notes":["operator"]}');
INSERT INTO "fsm_values" VALUES(7,'input','{"fate":"cancelled","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(7,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(8,'input','{"fate":"undoing","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(8,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(9,'input','{"fate":"retries","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(9,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(10,'input','{"fate":"fails","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(10,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(11,'input','{"fate":"undo fails","data":[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]}');
INSERT INTO "fsm_values" VALUES(11,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(12,'input','{"fate":"retries","data":null}');
INSERT INTO "fsm_values" VALUES(13,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(16,'item','1');
INSERT INTO "fsm_values" VALUES(17,'item','2');
INSERT INTO "fsm_values" VALUES(18,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(18,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(19,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(22,'item','1');
INSERT INTO "fsm_values" VALUES(23,'item','2');
INSERT INTO "fsm_values" VALUES(24,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(24,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(16,'output','"65395f6cea29cd6a13c7f490-1"');
INSERT INTO "fsm_values" VALUES(17,'output','"25c5e41e212001aa9125d5c8-1"');
INSERT INTO "fsm_values" VALUES(22,'output','"4298353414bcee4cc565cdae-1"');
INSERT INTO "fsm_values" VALUES(23,'output','"c2f414ccae9bc66ea012741e-1"');
INSERT INTO "fsm_values" VALUES(14,'output','["65395f6cea29cd6a13c7f490-1","25c5e41e212001aa9125d5c8-1"]');
INSERT INTO "fsm_values" VALUES(20,'output','["4298353414bcee4cc565cdae-1","c2f414ccae9bc66ea012741e-1"]');
INSERT INTO "fsm_values" VALUES(6,'output','["f93d420e81adf4355dd891ae-1",[{"$decimal":"19.90"},{"$date":"2030-02-01"},{"$microseconds":7200000000},{"$$decimal":"é\u0000","big":1180591620717411303424},0.1,null]]');
INSERT INTO "fsm_values" VALUES(25,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(25,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(26,'input','{"fate":"","data":null}');
INSERT INTO "fsm_values" VALUES(26,'vars','{"notes":[]}');
INSERT INTO "fsm_values" VALUES(27,'input','{"customer":7}');
INSERT INTO "fsm_values" VALUES(27,'labels','{"customer":"7"}');
INSERT INTO "fsm_values" VALUES(27,'identifiers','{"customer":"7"}');
INSERT INTO "fsm_values" VALUES(28,'input','{"customer":9}');
INSERT INTO "fsm_values" VALUES(28,'labels','{"customer":"9"}');
INSERT INTO "fsm_values" VALUES(28,'identifiers','{"customer":"9"}');
CREATE TABLE fsm_workers (
	id TEXT NOT NULL, 
	seen_at BIGINT NOT NULL, 
	live_until BIGINT NOT NULL, 
	declares TEXT NOT NULL, 
	name TEXT, 
	stays INTEGER, 
	CONSTRAINT fsm_workers_pk PRIMARY KEY (id)
);
INSERT INTO "fsm_workers" VALUES('ebd9529b7b2a3c57',1893456000000000,1893456030000000,'{"revisions":{"order":2,"payout":1,"tree":1},"pools":{"bank":{"concurrency":5,"rate":"1000/s","gap":1020,"slack":20000,"per_tenant":null,"breaker":null}},"steps":["order/act","order/back","payout/act","payout/back","tree/act","tree/back"],"misfits":[]}','worker:host:15504',0);
CREATE INDEX fsm_instances_due ON fsm_instances (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX fsm_instances_watched ON fsm_instances (watch_at) WHERE watch_at IS NOT NULL;
CREATE INDEX fsm_instances_expiring ON fsm_instances (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX fsm_instances_by_status ON fsm_instances (status, uid);
CREATE INDEX fsm_instances_by_process ON fsm_instances (process, uid);
CREATE UNIQUE INDEX fsm_checkpoints_latest ON fsm_checkpoints (instance_uid, read_as) WHERE read_as IS NOT NULL;
CREATE INDEX fsm_labels_by_value ON fsm_labels (name, value, instance_uid);
CREATE INDEX fsm_instances_by_parent ON fsm_instances (parent_uid, uid) WHERE parent_uid IS NOT NULL;
CREATE INDEX fsm_instances_by_root ON fsm_instances (root_uid) WHERE root_uid IS NOT NULL;
CREATE INDEX fsm_audit_by_time ON fsm_audit (at, seq);
CREATE INDEX fsm_audit_by_actor ON fsm_audit (actor, at, seq);
CREATE INDEX fsm_audit_by_from_state ON fsm_audit (from_state, at, seq);
CREATE INDEX fsm_audit_by_to_state ON fsm_audit (to_state, at, seq);
CREATE INDEX fsm_audit_endings ON fsm_audit (at, to_status, instance_uid) WHERE (to_status = 'completed' OR to_status = 'cancelled' OR to_status = 'error') AND (from_status IS NULL OR from_status <> to_status);
CREATE INDEX fsm_audit_by_transaction ON fsm_audit (txid) WHERE txid IS NOT NULL;
CREATE INDEX fsm_notifications_by_cause ON fsm_notifications (cause, id);
CREATE INDEX fsm_debts_by_instance ON fsm_debts (instance_uid, status, seq);
CREATE UNIQUE INDEX fsm_debts_by_visit ON fsm_debts (origin_uid, visit);
CREATE INDEX fsm_given_up_by_instance ON fsm_given_up (instance_uid);
CREATE INDEX fsm_given_up_by_holder ON fsm_given_up (holder_uid) WHERE running_until IS NOT NULL;
CREATE INDEX fsm_given_up_running ON fsm_given_up (running_until) WHERE running_until IS NOT NULL;
CREATE INDEX fsm_branch_messages_by_recipient ON fsm_branch_messages (instance_uid, seq);
CREATE INDEX fsm_receipts_by_time ON fsm_receipts (seen_at);
CREATE INDEX fsm_receipts_by_instance ON fsm_receipts (instance_id) WHERE instance_id IS NOT NULL;
CREATE INDEX fsm_receipt_items_by_instance ON fsm_receipt_items (instance_uid);
CREATE INDEX fsm_tokens_by_instance ON fsm_tokens (instance_uid);
CREATE INDEX fsm_pool_verdicts_by_pool ON fsm_pool_verdicts (pool, seq);
CREATE INDEX fsm_pool_tenants_by_time ON fsm_pool_tenants (pool, next_at);
CREATE INDEX fsm_identifiers_held ON fsm_identifiers (holder_uid) WHERE holder_uid <> 0;
CREATE INDEX fsm_identifiers_free ON fsm_identifiers (touched_at) WHERE holder_uid = 0;
CREATE INDEX fsm_identifier_keys_by_time ON fsm_identifier_keys (expires_at);
CREATE INDEX fsm_early_events_by_value ON fsm_early_events (digest);
CREATE INDEX fsm_early_events_by_process ON fsm_early_events (process, lapses_at);
CREATE INDEX fsm_early_events_by_time ON fsm_early_events (alerted_at, lapses_at);
CREATE INDEX fsm_tasks_by_role ON fsm_tasks (role, due_at, instance_uid);
CREATE INDEX fsm_instances_suspects ON fsm_instances (ready_at) WHERE company = 'suspect';
CREATE INDEX fsm_branches_by_status ON fsm_branches (instance_uid, visit, status, position);
CREATE INDEX fsm_alerts_to_tell ON fsm_alerts (notify_at) WHERE notify_at IS NOT NULL;
CREATE UNIQUE INDEX fsm_alerts_open ON fsm_alerts (instance_uid, kind, episode) WHERE resolved_at IS NULL;
CREATE INDEX fsm_alerts_by_instance ON fsm_alerts (instance_uid);
CREATE INDEX fsm_alerts_resolved ON fsm_alerts (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX fsm_instances_ready ON fsm_instances (lane, ready_at, uid) WHERE lane IS NOT NULL;
CREATE INDEX fsm_instances_turns ON fsm_instances (tenant_lane, ready_at, uid) WHERE tenant_lane IS NOT NULL;
CREATE INDEX fsm_instances_pooled ON fsm_instances (pool, ready_at, uid) WHERE pool IS NOT NULL;
CREATE INDEX fsm_instances_by_tenant ON fsm_instances (tenant, uid) WHERE tenant IS NOT NULL;
CREATE INDEX fsm_instances_finished_by_state ON fsm_instances (final_state, process, uid) WHERE CASE status WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 1 END = 1;
CREATE INDEX fsm_instances_finished_by_start ON fsm_instances (created_at, uid) WHERE CASE status WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 1 END = 1;
CREATE INDEX fsm_instances_to_erase ON fsm_instances (erase_at) WHERE erase_at IS NOT NULL;
CREATE INDEX fsm_audit_by_event ON fsm_audit (event, at, seq) WHERE event IS NOT NULL;
CREATE VIEW fsm_audit_log AS SELECT i.id AS instance_id, i.process, a.version, datetime(a.at / 1000000, 'unixepoch') || printf('.%06d', a.at % 1000000) AS at, a."trigger", a.from_state, a.to_state, a.from_status, a.to_status, a.actor, CASE WHEN NOT EXISTS (SELECT 1 FROM fsm_keyring) THEN a.note END AS note, CASE WHEN NOT EXISTS (SELECT 1 FROM fsm_keyring) THEN a.detail END AS detail, a.event, a.step FROM fsm_audit AS a JOIN fsm_instances AS i ON i.uid = a.instance_uid;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('fsm_alerts',3);
INSERT INTO "sqlite_sequence" VALUES('fsm_instances',28);
INSERT INTO "sqlite_sequence" VALUES('fsm_audit',95);
INSERT INTO "sqlite_sequence" VALUES('fsm_notifications',3);
INSERT INTO "sqlite_sequence" VALUES('fsm_early_events',1);
COMMIT;
