//! The program as its users run it, on a real driver. No test depends on how long anything takes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

/// An empty folder that the program runs in.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("vkbuf-bench").join(name);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    /// Asserts the exit status, and gives what was printed to both streams.
    fn run(&self, arguments: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vkbuf-bench"));
        let output = command.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{text}");
        text
    }

    fn read(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.join(file)).unwrap()).unwrap()
    }

    fn write(&self, file: &str, contents: impl ToString) {
        fs::write(self.0.join(file), contents.to_string()).unwrap();
    }
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

#[test]
fn a_run_gives_a_table_json_and_a_chart_of_the_workload_named() {
    let folder = Folder::new("outputs");
    let text = folder.run("write_submit --runs 2 --turn-ms 0 --json a.json --svg a.svg", 0);
    assert_says(&text, "[ 1/1] write_submit");
    assert_says(&text, "| write_submit |");
    assert_says(&fs::read_to_string(folder.0.join("a.svg")).unwrap(), ">write_submit<");

    let report = folder.read("a.json");
    assert_says(&text, report["device"].as_str().unwrap());
    let [row] = &report["rows"].as_array().unwrap()[..] else { panic!("{report}") };
    let time = |side: &str| row[side].as_f64().unwrap();
    assert_eq!(time("wgpu"), time("wgpu_queue").min(time("wgpu_belt")));
    for side in ["default", "staged", "wgpu_queue", "wgpu_belt", "batched", "floor"] {
        let [low, high] = [0, 1].map(|end| row["quartiles"][side][end].as_f64().unwrap());
        assert!(0.0 < low && low <= time(side) && time(side) <= high, "{side}: {row}");
        assert!(row["peak_bytes"][side]["device"].as_u64().unwrap() >= 30 * 256, "{side}: {row}");
    }
    let staged = &row["counters"]["staged"];
    assert_eq!([&staged["writes"], &staged["bytes_written"]], [30, 30 * 64]);
    assert_eq!(staged["bytes_direct"], 0);
    // wgpu's smallest block is 64 MiB when it is asked for speed.
    for side in ["wgpu_queue", "wgpu_belt", "batched"] {
        assert!(row["peak_bytes"][side]["device"].as_u64().unwrap() < 64 << 20, "{side}: {row}");
    }

    let again = folder.run("--from a.json --json b.json --svg b.svg", 0);
    assert_says(&again, "| staged vs wgpu | default vs wgpu | staged vs batched |");
    assert!(text.starts_with(&again), "{again}");
    let bytes = |file: &str| fs::read(folder.0.join(file)).unwrap();
    assert_eq!([bytes("a.json"), bytes("a.svg")], [bytes("b.json"), bytes("b.svg")]);
}

#[test]
fn the_batched_side_names_its_better_variant_and_plain_vulkan_is_floor_in_the_json() {
    let folder = Folder::new("variants");
    let run = "write_many_buffers --sides batched,vulkan --runs 1 --turns 1 --turn-ms 0";
    let text = folder.run(&format!("{run} --json a.json"), 0);
    assert_says(&text, "plain Vulkan |");
    let row = &folder.read("a.json")["rows"][0];
    assert_says(&text, &format!(" {} |", row["batched_variant"].as_str().unwrap()));
    assert!(row["batched"].is_f64() && row["floor"].is_f64() && row["wgpu"].is_null(), "{row}");
}

/// Each file is as an earlier release wrote it: the first 5243b86, and the others 7e693c6.
#[test]
fn a_stored_file_opens_whole_and_serves_as_a_baseline() {
    let folder = Folder::new("stored");
    for (stored, words) in [
        (include_str!("stored/five-sides.json"), "plain Vulkan |"),
        (include_str!("stored/scenarios.json"), "plain Vulkan |"),
        (include_str!("stored/quick.json"), "| stream_16m |"),
    ] {
        folder.write("old.json", stored);
        let text = folder.run("--from old.json --json new.json --baseline old.json", 0);
        assert_says(&text, words);
        assert_says(&text, ": 0 worse");
        let mut old = folder.read("old.json");
        old.as_object_mut().unwrap().entry("engine").or_insert(json!([]));
        assert_eq!(folder.read("new.json"), old);
    }
}

#[test]
fn the_writer_is_compared_with_both_peers_where_it_plays() {
    let folder = Folder::new("writer");
    let run = "write_sequential write_submit --sides writer,wgpu_belt,batched --runs 1 --turns 1";
    let text = folder.run(&format!("{run} --turn-ms 0 --json a.json"), 0);
    assert_says(&text, "| writer vs wgpu | writer vs batched |");
    let rows = &folder.read("a.json")["rows"];
    assert!(rows[0]["writer"].is_f64() && rows[1]["writer"].is_null(), "{rows}");
    let counters = &rows[0]["counters"]["writer"];
    assert_eq!([&counters["bytes_written"], &counters["bytes_direct"]], [640_000, 0]);
}

#[test]
fn the_encoder_and_bulk_make_one_submit_a_frame_and_one_for_all_threads() {
    let folder = Folder::new("one-submit");
    folder.run("write_threads frame --quick --sides encoder,bulk --json a.json", 0);
    let rows = &folder.read("a.json")["rows"];
    for side in ["encoder", "bulk"] {
        let [threads, frame] = [0, 1].map(|row| &rows[row]["counters"][side]);
        assert_eq!([&threads["submits"], &threads["bytes_written"]], [1, 640_000], "{side}");
        let costs = [&frame["submits"], &frame["reads"], &frame["bytes_direct"]];
        assert_eq!(costs, [30, 30, 0], "{side}");
    }
}

#[test]
fn a_cliff_is_a_multiple_of_the_batched_write_and_has_no_default_side() {
    let folder = Folder::new("cliffs");
    let run = "write_scattered upload_small --sides default,staged,batched --runs 1 --turns 1";
    let text = folder.run(&format!("{run} --turn-ms 0 --json a.json"), 0);
    let rows = &folder.read("a.json")["rows"];
    let multiple = rows[1]["staged"].as_f64().unwrap() / rows[0]["batched"].as_f64().unwrap();
    let (_, cliffs) = text.split_once("Cliffs").unwrap();
    let cell = cliffs.split_once("| upload_small |").unwrap().1.split_once('×').unwrap().0;
    assert!(
        (cell.trim().parse::<f64>().unwrap() - multiple).abs() < 0.01 * (1.0 + multiple),
        "{text}"
    );
    assert!(rows[0]["default"].is_f64() && rows[1]["default"].is_null(), "{rows}");
    assert_says(&text, rows[1]["uploader_queue"].as_str().unwrap());
}

#[test]
fn a_run_passes_its_own_counters_and_fails_lower_ones() {
    let folder = Folder::new("counters");
    let run = "write_threads --quick --sides staged";
    folder.run(&format!("{run} --json old.json"), 0);
    assert_says(&folder.run(&format!("{run} --baseline old.json"), 0), ": 0 worse");

    let mut old = folder.read("old.json");
    old["rows"][0]["counters"]["staged"]["writes"] = json!(9999);
    folder.write("old.json", old);
    let text = folder.run(&format!("{run} --baseline old.json"), 1);
    assert_says(&text, "write_threads, staged: writes grew from 9999 to 10000");
}

#[test]
fn a_speed_up_that_no_run_could_reach_fails_and_one_that_any_could_passes() {
    let folder = Folder::new("speed-ups");
    for (wgpu, status, words) in [(1e12, 1, "the speed-up fell"), (1e-12, 0, "1 speed-ups")] {
        let row = json!({"workload": "read_4b", "staged": 1.0, "wgpu": wgpu});
        folder.write("old.json", json!({"device": "", "driver": "", "rows": [row]}));
        let run = "read_4b --sides staged,wgpu_queue --runs 1 --turn-ms 0 --baseline old.json";
        assert_says(&folder.run(run, status), words);
    }
}

#[test]
fn a_scenario_gives_ratios_of_its_times_and_a_chart() {
    let folder = Folder::new("scenario");
    let run = "--scenarios engine_shared --turns 1 --turn-ms 1";
    let text = folder.run(&format!("{run} --json a.json --frames-svg a.svg"), 0);
    assert_says(&text, "| engine_shared |");
    let report = folder.read("a.json");
    let [row] = &report["engine"].as_array().unwrap()[..] else { panic!("{report}") };
    for figure in ["mean", "p99", "cpu"] {
        let time = |side: &str| row[side][figure].as_f64().unwrap();
        let ratio = time("subject") / time("reference");
        assert!((row[figure].as_f64().unwrap() - ratio).abs() < 1e-4, "{row}");
    }
    assert!(report["rows"] == json!([]) && row["gb_per_s"].is_null(), "{report}");

    folder.run("--from a.json --json b.json --frames-svg b.svg", 0);
    let bytes = |file: &str| fs::read(folder.0.join(file)).unwrap();
    assert_eq!([bytes("a.json"), bytes("a.svg")], [bytes("b.json"), bytes("b.svg")]);
    assert_says(&String::from_utf8(bytes("a.svg")).unwrap(), ">engine_shared<");
}

#[test]
fn a_failed_scenario_fails_the_program_and_keeps_the_other_results() {
    let folder = Folder::new("failure");
    let engine = json!([
        {"scenario": "engine_arena", "error": "it hung"},
        {"scenario": "stream_16m", "gb_per_s": 25.0},
    ]);
    folder.write("a.json", json!({"device": "", "driver": "", "rows": [], "engine": engine}));
    let text = folder.run("--from a.json --json b.json", 2);
    for words in ["| it hung |", " 25.0 |", "these scenarios failed: engine_arena\n"] {
        assert_says(&text, words);
    }
    assert_eq!(folder.read("b.json")["engine"][1]["gb_per_s"], 25.0);
}

#[test]
fn each_crossover_is_given_beside_vkbufs_own() {
    let text = Folder::new("crossovers").run("--crossovers --turn-ms 0", 0);
    let cells = |setting: &str| {
        let row = text.lines().find(|line| line.ends_with(&format!(" {setting} |")));
        Vec::from_iter(row.unwrap_or_else(|| panic!("{text}")).split('|').map(str::trim))
    };
    for (setting, way, words) in [
        ("scatter_min_uploads", "shader", "from "),
        ("scatter_min_copies", "shader", "from "),
        ("scatter_max", "shader", "up to "),
        ("update_max", "updates", "up to "),
    ] {
        let [_, _, found_way, fastest, taken, ..] = cells(setting)[..] else { panic!("{text}") };
        assert!(found_way == way && taken.starts_with(words), "{setting}: {text}");
        assert!(
            ["always", "never", words].iter().any(|start| fastest.starts_with(start)),
            "{text}"
        );
    }
    assert_says(&text, "| 512 × 65536 B |");
}

#[test]
fn a_quick_sweep_times_each_route_on_each_axis_and_its_file_gives_the_same_chart() {
    let folder = Folder::new("sweep");
    let text = folder.run("--sweep --quick --json a.json --sweep-svg a.svg", 0);
    for words in ["[ 1/1] the sweep", "| 48 B ", "| 1 KiB to 32 KiB ", "| 16 MiB ", "| 100% "] {
        assert_says(&text, words);
    }
    let mut report = folder.read("a.json");
    let points = report["sweep"]["points"].as_array().unwrap();
    let mut axes = Vec::from_iter(points.iter().map(|point| &point["axis"]));
    axes.dedup();
    assert_eq!(axes, ["length", "buffers", "large_buffers", "span", "repeats"]);
    for point in points {
        let routes = ["queue", "encoder", "uploader", "reads"];
        assert!(routes.iter().all(|route| point["times"][route].is_f64()), "{point}");
    }

    assert!(text.starts_with(&folder.run("--from a.json --json b.json --sweep-svg b.svg", 0)));
    let bytes = |file: &str| fs::read(folder.0.join(file)).unwrap();
    assert_eq!([bytes("a.json"), bytes("a.svg")], [bytes("b.json"), bytes("b.svg")]);

    report["sweep"]["error"] = json!("it hung");
    folder.write("a.json", report);
    let text = folder.run("--from a.json", 2);
    assert_says(&text, "| 48 B ");
    assert_says(&text, "the sweep failed: it hung");
}

#[test]
fn a_mistake_is_named_before_anything_runs() {
    let folder = Folder::new("mistakes");
    folder.write("table.txt", "| workload |");
    for (arguments, words) in [
        ("--baseline missing.json", "cannot use missing.json as a baseline"),
        ("--baseline table.txt", "expected value at line 1 column 1"),
        ("--baseline .", "cannot use . as a baseline"),
        ("--baseline table.txt --tolerance 101", "101 is not in 0..=100"),
        ("--json nowhere/a.json", "there is no folder"),
        ("--svg a.svg --sides vulkan", "--svg needs the sides"),
        ("--sides floor", "invalid value 'floor'"),
        ("--svg a.svg --scenarios", "--svg needs a workload"),
        ("--frames-svg a.svg frame", "--frames-svg needs --scenarios"),
        ("--sweep-svg a.svg", "--sweep-svg needs --sweep"),
        ("--scenarios stream_16", "stream_16m"),
        ("--from table.txt", "cannot use table.txt as a run's results"),
        ("--from table.txt frame", "cannot be used with"),
        ("--crossovers --json a.json", "cannot be used with"),
        ("--turns 0", "0 is not in 1.."),
        ("write_scatered", "write_scattered"),
    ] {
        let text = folder.run(arguments, 2);
        assert_says(&text, words);
        assert!(!text.contains("Running on"), "{text}");
    }
}
