// What the marker has typed. The browser keeps it between visits, and saved.py reads the file.
let work = { saves: [], marks: {}, comments: {}, givenToAll: {}, isSaved: true };
let isKept = true;

const STORAGE_KEY = `collatelab-${HEADING.token}`;
const BOXES = { marks: ".mark", comments: ".comment" };
const answers = [...document.querySelectorAll(".answer")];
const byId = (id) => document.getElementById(id);

// The same rule as read_mark's.
function isValid(box) {
  const typed = box.value.trim();
  const isNumber = /^([0-9]+|[0-9]*[.,][0-9]{1,2})$/.test(typed);
  return !typed || (isNumber && Number(typed.replace(",", ".")) <= Number(box.dataset.outOf));
}

// Those with no automatic score to fall back on, or with a mark that cannot be taken.
function unmarked() {
  const boxes = answers.map((answer) => answer.querySelector(".mark"));
  return boxes.filter((box) => isFaulty(box) || !(box.value.trim() || box.placeholder));
}

function isFaulty(box) {
  return box.getAttribute("aria-invalid") === "true";
}

function showStatus() {
  const left = unmarked();
  const faulty = left.filter(isFaulty).length;
  const lines = [];
  if (left.length > faulty) lines.push(`Still to mark: ${left.length - faulty}.`);
  if (faulty) lines.push(`Marks to correct: ${faulty}.`);
  if (!work.isSaved) lines.push("Not saved to a file yet.");
  else if (work.saves.length) lines.push("Saved.");
  if (!isKept) lines.push("This browser keeps nothing, so save before you close the page.");
  byId("status").textContent = lines.join(" ");
  byId("next").hidden = !left.length;
}

function showWork() {
  for (const answer of answers) {
    for (const [kind, selector] of Object.entries(BOXES)) {
      const typed = work[kind][answer.dataset.key];
      if (typed !== undefined) fill(answer.querySelector(selector), typed);
    }
  }
  for (const pile of document.querySelectorAll(".pile")) {
    const given = work.givenToAll[pile.dataset.key];
    if (given) {
      fill(pile.querySelector(".for-all .mark"), given.mark);
      fill(pile.querySelector(".for-all .comment"), given.comment);
    }
  }
  showStatus();
}

function fill(box, text) {
  if (box.value !== text) box.value = text;
  if (box.matches(".mark")) box.setAttribute("aria-invalid", !isValid(box));
}

function enter(box, text) {
  fill(box, text);
  const answer = box.closest(".answer");
  if (answer) {
    work[box.matches(".mark") ? "marks" : "comments"][answer.dataset.key] = text;
    work.isSaved = false;
  }
}

function keep() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(work));
  } catch {
    isKept = false;
  }
  showStatus();
}

function recall() {
  try {
    work = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? work;
  } catch {
    isKept = false;
  }
  showWork();
}

// It replaces only what it gave last time: an answer's own mark and own words stay.
function giveToAll(pile) {
  const shared = pile.querySelector(".for-all");
  if (!isValid(shared.querySelector(".mark"))) return;
  const mark = shared.querySelector(".mark").value.trim();
  const comment = shared.querySelector(".comment").value.trim();
  const before = work.givenToAll[pile.dataset.key] ?? { mark: "", comment: "" };
  let ownMarks = 0;
  for (const answer of pile.querySelectorAll(".answer")) {
    const markBox = answer.querySelector(".mark");
    const own = markBox.value.trim();
    if (own && own !== before.mark && own !== mark) ownMarks += 1;
    else if (mark || before.mark) enter(markBox, mark);

    const commentBox = answer.querySelector(".comment");
    const text = withParagraph(commentBox.value.trim(), before.comment, comment);
    if (text !== commentBox.value.trim()) enter(commentBox, text);
  }
  work.givenToAll[pile.dataset.key] = { mark, comment };
  const kept = mark && ownMarks ? ` Kept a mark of their own: ${ownMarks}.` : "";
  shared.querySelector("[role=status]").textContent = `Given.${kept}`;
  keep();
}

function withParagraph(text, old, fresh) {
  const framed = (part) => `\n\n${part}\n\n`;
  if (old && framed(text).includes(framed(old))) {
    return framed(text).replace(framed(old), () => (fresh ? framed(fresh) : "\n\n")).trim();
  }
  return framed(text).includes(framed(fresh)) ? text : `${text}\n\n${fresh}`.trim();
}

function save() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(8))];
  work.saves.push(bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(""));
  work.isSaved = true;
  const text = JSON.stringify({ ...HEADING, ...work }, null, 1);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `${HEADING.sheet}-marks.json`;
  link.click();
  keep();
}

async function openSaved(file) {
  const saved = await file.text().then(JSON.parse).catch(() => null);
  if (saved?.token !== HEADING.token) {
    const other = saved?.sheet ? `holds the marks of ${saved.sheet}` : "is not a file of marks";
    return alert(`${file.name} ${other}. This sheet is ${HEADING.sheet}. Nothing has changed.`);
  }
  const isHere = (kind, key) => key in work[kind];
  const differing = Object.keys(BOXES).flatMap((kind) =>
    Object.entries(saved[kind]).filter(([key, text]) => isHere(kind, key) && work[kind][key] !== text),
  );
  const question = `Replace ${differing.length} of the marks and comments here with the file's?`;
  if (differing.length && !confirm(question)) return;
  const isFresh = Object.keys(BOXES).every((kind) => !Object.keys(work[kind]).length);
  for (const kind of ["marks", "comments", "givenToAll"]) Object.assign(work[kind], saved[kind]);
  work.saves = [...new Set([...work.saves, ...saved.saves])];
  work.isSaved = isFresh;
  showWork();
  keep();
}

function goToNext() {
  const [box] = unmarked();
  box.closest(".pile").open = true;
  box.closest(".answer").scrollIntoView();
  box.focus({ preventScroll: true });
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(".mark, .comment")) {
    enter(target, target.value);
    keep();
  }
});
for (const button of document.querySelectorAll(".for-all button")) {
  button.addEventListener("click", () => giveToAll(button.closest(".pile")));
}
byId("save").addEventListener("click", save);
byId("next").addEventListener("click", goToNext);
byId("open").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await openSaved(target.files[0]);
  target.value = "";
});
// The same sheet may be open in another tab.
addEventListener("storage", recall);
addEventListener("beforeunload", (event) => {
  if (!work.isSaved) event.preventDefault();
});
recall();
