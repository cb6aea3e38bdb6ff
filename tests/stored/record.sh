#!/usr/bin/env bash
# Records the files that the installed pytest-warden stores, from FOLDER/suite.py into FOLDER.
# Usage: tests/stored/record.sh PYTHON FOLDER
# PYTHON needs pytest-rerunfailures. Do not use an editable pytest-warden: a shard would list its files.
set -eu
python=$1 folder=$(realpath "$2")

# A neutral folder, because its path ends up in the files.
mkdir /tmp/project
trap 'rm -r /tmp/project' EXIT
cd /tmp/project
cp "$folder/suite.py" test_suite.py
echo '[pytest]' >pytest.ini

# The suite has failures, so each command must exit with 1.
failing() { "$python" -m "$@" || [ $? = 1 ]; }

failing pytest --warden -n2 --poolwatch-json="$folder/report.json" --warden-snapshots="$folder/snapshots"

# Without the timeout, after which f61fc91 can save its history too early.
rm -r .pytest_warden
failing pytest --warden -k "not hangs"
FLAKY_FAILS=1 failing pytest --warden -k "not hangs"
failing pytest --warden -k "not hangs"
cp .pytest_warden/history.sqlite3 "$folder"

for number in 1 2; do
    failing pytest --junitxml=junit.xml --warden-shard=$number/2 --warden-shard-results=shard-$number.jsonl
done
# A result file holds its own path.
cp shard-*.jsonl "$folder"
failing pytest_warden merge "$folder"/shard-*.jsonl --timings="$folder/timings.json"
