"""Makes up the files that the manual's snippets name, in the working folder."""

from pathlib import Path

import hotloop as hl

COLUMNS = "species,island,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g,sex,year"


def write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def penguin(i):
    species, island = ("Adelie", "Gentoo", "Chinstrap")[i % 3], ("Torgersen", "Biscoe")[i % 2]
    sizes = [36 + 5 * (i % 3) + i % 7 / 10, 15 + i % 11 / 4, 180 + i * 7 % 41, 3000 + i * 37 % 2000]
    if i % 50 == 3:  # As in the real table, a few were not measured.
        sizes = ["NA"] * 4
    return [species, island, *sizes, ("male", "female")[i // 2 % 2], 2007 + i // 5 % 3]


for name in ("penguins.csv", "test.csv", "new.csv"):
    write(name, [[COLUMNS], *map(penguin, range(300))])
write("table.csv", [["area", "price"], *([i * 7 % 50, 100.5 + i * 7 % 50 * 3] for i in range(90))])
write("adult.data", ([*(i * (j + 2) % 53 for j in range(14)), ("<=50K", ">50K")[i % 2]] for i in range(90)))
write(
    "churn.csv",
    [
        ["total_day_charge", "plan", "calls", "churn"],
        *([i * 7 % 50 / 3, "ab"[i % 2], i % 9, ("no", "yes")[i % 9 > 6]] for i in range(200)),
    ],
)

model = hl.train_table("penguins.csv", "species", epochs=2, hidden=[8], device="cpu").model
model.export_onnx("penguins.onnx")
model.export_c_header("penguins.h")
hl.Sequential(hl.Linear(4, 8), hl.ReLU(), hl.Linear(8, 1)).save("model.safetensors")
