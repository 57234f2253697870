# SPDX-License-Identifier: MIT
# Makes the Markdown of a man page from its frame, in which a line `<!-- include FILE -->` stands
# for a page of the manual, or for a C header. FILE is relative to the top of the tree.

BEGIN {
        man_page["reference/jitdumpctl.md"] = man_page["reference/report.md"] = "jitdumpctl(1)"
        man_page["reference/inspect.md"] = man_page["reference/doctor.md"] = "jitdumpctl(1)"
        man_page["reference/library.md"] = man_page["reference/timers.md"] = "libjitdump(3)"
        man_page["reference/configuration.md"] = "jitdumpd.conf(5)"
        man_page["reference/limits.md"] = "jitdumpd.conf(5)"
        man_page["reference/service.md"] = "jitdumpd(8)"

        this_page = ARGV[1]
        gsub(/^.*\/|\.md$/, "", this_page)
        this_page = substr(this_page, 1, length(this_page) - 2) "(" substr(this_page, length(this_page)) ")"
}

# A terminal cannot follow a link, so its text is followed by where to look.
function unlink(line,    done, part, target) {
        while (match(line, /\[[^]]*(\[[^]]*\][^]]*)*\]\([^)]*\)/)) {
                done = done substr(line, 1, RSTART - 1)
                split(substr(line, RSTART + 1, RLENGTH - 2), part, /\]\(/)
                line = substr(line, RSTART + RLENGTH)
                target = part[2]
                sub(/#.*/, "", target)
                done = done part[1]
                if (target !~ /\.md$/)
                        continue
                target = "reference/" target
                sub(/^reference\/\.\.\//, "", target)
                if (target in man_page)
                        target = man_page[target]
                if (target != this_page)
                        done = done " (see " target ")"
        }
        return done line
}

function cells(line, cell,    i, n) {
        gsub(/\\\|/, "\001", line)
        n = split(line, cell, / *\| */) - 1
        for (i = 2; i <= n; i++)
                gsub(/\001/, "|", cell[i])
        return n
}

# The tables are too wide for a terminal, so each row becomes a term and its definition.
function table_row(line,    cell, i, n, term, text) {
        if (!n_columns) {
                n_columns = cells(line, heading)
                return
        }
        if (line ~ /^[-|: ]*$/)
                return

        n = cells(line, cell)
        for (i = 2; i <= n; i++) {
                if (cell[i] == "")
                        continue
                if (term == "")
                        term = cell[i]
                else
                        text = text (text ? ". " : "") (n_columns > 3 ? heading[i] ": " : "") cell[i]
        }
        print term (text ? "\n: " text : "") "\n"
}

function page_line(line) {
        if (line ~ /^```/)
                in_code = !in_code
        if (in_code) {
                print line
        } else if (line ~ /^\|/) {
                table_row(unlink(line))
        } else if (line ~ /^## /) {
                print toupper(substr(line, 2))
        } else if (line ~ /^###/) {
                print substr(line, 2)
        } else if (line !~ /^# /) {
                n_columns = 0
                print unlink(line)
        }
}

# The declarations, without the opening comment and what guards them.
function header_line(line) {
        if (line ~ /^#define JITDUMP_[A-Z_]* / && !in_code) {
                in_code = 1
                print "```"
        } else if (line ~ /^#ifdef __cplusplus/ && in_code) {
                in_code = 0
                print "```"
        }
        if (in_code)
                print line
}

$1 == "<!--" && $2 == "include" {
        while ((status = getline line <$3) > 0)
                if ($3 ~ /\.h$/)
                        header_line(line)
                else
                        page_line(line)
        if (status < 0) {
                print FILENAME ": cannot read " $3 >"/dev/stderr"
                exit 1
        }
        next
}

{ print }
