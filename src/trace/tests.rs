use super::*;
use crate::core::time::Span;

const NINE: i64 = 1_799_053_200;

fn samples(text: &str, options: &Options) -> Vec<(i64, f64)> {
    match parse(text, options) {
        Ok(Trace::Load(trace)) => {
            trace.samples.iter().map(|(time, load)| (time.secs() - NINE, *load)).collect()
        }
        other => panic!("{text:?} gave {other:?}"),
    }
}

#[test]
fn reads_the_same_load_however_it_was_saved() {
    let files = [
        "time,load\n2027-01-04T09:00:00Z,1200\n2027-01-04T09:01:00Z,2.5",
        "\"Time\",\"sum(rate(x{a=\"\"b\"\"}[1m]))\"\r\n2027-01-04 09:00:00,1.2K req/s\r\n2027-01-04 09:01:00,2.5 req/s\r\n",
        "sep=;\nTime;Requests\n04.01.2027 09:00;1.200,0\n04.01.2027 09:01;2,5\n;\n",
        "Report for 2027\n\nDetails,Values\nTime,Load\n,rps\n1799053200000,\"1,200\"\n\n1799053260000,2.5\nTotal,1202.5\n",
        "# exported\nrps\tstamp\tnote\n2.5\t2027-01-04 10:01:00+01\tx\n1200\t2027-01-04T14:30:00+0530\ty\n",
        "date,time,value\n4 Jan 2027,9:00 AM,1.2e3\n4 Jan 2027,9:01 AM,2.5\n4 Jan 2027,9:02 AM,\n",
        "1799053200, 1200\r1799053260, 2.5\r1799053260, 2.5\r",
        "when,10.0.0.1:80\n1799053140,\n1799053200,1200\n1799053260,2.5\n",
        "t,rps\n1799053200,1.2 kreq/s\n1799053260,2500 mreq/s\n",
        "minute,load\n540,1200\n541,2.5\n",
        r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},
            "values":[[1799053200,"1200"],[1799053230,"NaN"],[1799053260.0,"2.5"]]}]}}"#,
    ];
    for file in files {
        assert_eq!(samples(file, &Options::default()), [(0, 1200.0), (60, 2.5)], "{file}");
    }
}

#[test]
fn asks_where_a_file_could_mean_two_things_and_obeys_the_answer() {
    let none = Options::default;
    let cases = [
        (
            "Series;Time;Value\na;1799053200;1\na;1799053260;2\nb;1799053200;1\nb;1799053260;2",
            "--column",
            Options { column: Some("a".into()), ..none() },
        ),
        (
            "t,v\n1/4/2027 9:00,1\n1/4/2027 9:01,2",
            "--date-order",
            Options { date_order: Some(DateOrder::Mdy), ..none() },
        ),
        (
            "t;v\n1799053200;1.000\n1799053260;2",
            "--decimal",
            Options { decimal: Some(DecimalMark::Point), ..none() },
        ),
        (
            "t,v\n46391.375,1\n46391.37569444,2",
            "--time-unit",
            Options { time_unit: Some(TimeUnit::Serial), ..none() },
        ),
        ("t,a,b\n1799053200,9,1\n1799053260,9,2", "--column", Options { column: Some("B".into()), ..none() }),
        ("t,a,b\n1799053200,1,\n1799053260,1,1", "--sum", Options { sum: true, ..none() }),
        ("t,v\n1799053200,1\n1799053260,2\n1799053260,0", "--sum", Options { sum: true, ..none() }),
    ];
    for (file, flag, options) in cases {
        assert!(parse(file, &none()).unwrap_err().message.contains(flag), "{file}");
        assert_eq!(samples(file, &options), [(0, 1.0), (60, 2.0)], "{file}");
    }
}

#[test]
fn the_hour_that_repeats_in_autumn_comes_out_twice() {
    let file = "time,load\n2027-10-31 01:00,1\n2027-10-31 01:30,2\n2027-10-31 01:00,3\n2027-10-31 01:30,4\n";
    assert!(parse(file, &Options::default()).unwrap_err().message.contains("--timezone"));
    let read = samples(file, &Options { timezone: Some(Tz::Europe__Lisbon), ..Options::default() });
    let from_first: Vec<_> = read.iter().map(|(time, load)| (time - read[0].0, *load)).collect();
    assert_eq!(from_first, [(0, 1.0), (1800, 2.0), (3600, 3.0), (5400, 4.0)]);
}

#[test]
fn a_bad_cell_is_named_with_its_line() {
    for (cell, cause) in
        [("-1", "negative"), ("inf", "finite"), ("#DIV/0!", "not a number"), ("1,5", "in quotes")]
    {
        let fault =
            parse(&format!("t,load\r\n0,1\r\n\r\n10,{cell}\r\n20,1"), &Options::default()).unwrap_err();
        assert_eq!((fault.line, fault.message.contains(cause)), (Some(4), true), "{fault:?}");
    }
}

#[test]
fn reads_tasks_in_order_of_arrival() {
    let file = "Memory (MiB),Arrival,Duration (min),cpu_millis\n512,30,2,1000\n256,10,0.5,500\n";
    let Ok(Trace::Tasks(trace)) = parse(file, &Options::default()) else { panic!("not tasks") };
    assert_eq!(trace.resources, ["cpu_millis", "memory_mib"]);
    assert_eq!(
        (trace.tasks[0].duration, &trace.tasks[0].needs[..]),
        (Span::seconds(30), &[500.0, 256.0][..])
    );
    assert_eq!(trace.tasks[1].arrival - trace.tasks[0].arrival, Span::seconds(20));
}

#[test]
fn cloudwatch_replies_are_read_with_their_points_in_any_order() {
    let statistics = r#"{"Label": "RequestCount", "Datapoints": [
        {"Timestamp": "2027-01-04T10:01:00+01:00", "Sum": 2.0, "Maximum": 9, "Unit": "Count"},
        {"Timestamp": "2027-01-04T09:02:00Z", "Sum": 3.0, "Maximum": 9, "Unit": "Count"},
        {"Timestamp": 1799053200.0, "Sum": 1.0, "Maximum": 9, "Unit": "Count"}]}"#;
    let pages = r#"{"MetricDataResults": [
        {"Id": "m1", "Label": "Sum", "StatusCode": "PartialData", "Values": [3.0, 2.0],
         "Timestamps": ["2027-01-04T09:02:00+00:00", "2027-01-04T09:01:00+00:00"]},
        {"Id": "m2", "Label": "Errors", "StatusCode": "Complete", "Values": [7], "Timestamps": ["2027-01-04T09:00:00Z"]},
        {"Id": "m1", "Label": "Sum", "StatusCode": "Complete", "Values": [1.0], "Timestamps": ["2027-01-04T09:00:00Z"]}],
        "Messages": []}"#;
    for (file, column) in [(statistics, "sum"), (pages, "m1"), (pages, "Sum")] {
        assert!(parse(file, &Options::default()).unwrap_err().message.contains("--column"));
        let options = Options { column: Some(column.into()), ..Options::default() };
        assert_eq!(samples(file, &options), [(0, 1.0), (60, 2.0), (120, 3.0)], "{file}");
    }
    for (file, cause) in [
        (r#"{"Label": "x", "Datapoints": []}"#.to_owned(), "found no points"),
        (pages.replace("PartialData", "Forbidden"), "failed: Forbidden"),
        (pages.replace("[7]", "[]"), "1 times and 0 values"),
    ] {
        assert!(parse(&file, &Options::default()).unwrap_err().message.contains(cause), "{cause}");
    }
}
