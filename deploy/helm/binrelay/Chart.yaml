apiVersion: v2
name: binrelay
description: Independent binlog relays for one MySQL or MariaDB master, behind one Service
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.23.0-0"
