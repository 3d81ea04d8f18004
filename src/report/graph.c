/* graph.dot: a node for each task, with the critical path in red. */
#include "report/run.h"

/* In a label, Graphviz gives meaning to quotes, backslashes and HTML entities. */
static void put_label_text(output *o, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        char *to = output_room(o, 8);
        if (*c == '"' || *c == '\\')
            *to++ = '\\';
        if (*c == '&')
            to = mempcpy(to, "&amp;", 5);
        else if (*c < ' ')
            to += sprintf(to, *c == '\n' ? "\\n" : "\\\\x%02x", *c);
        else
            *to++ = (char)*c;
        o->at = to;
    }
}

static void put_node(output *o, const rank *k, size_t task) {
    if (k->p.header.rank_count > 1) {
        put(o, "r");
        put_number(o, k->p.header.rank);
    }
    put(o, "t");
    put_number(o, task);
}

static void put_rank(output *o, const rank *k) {
    const profile *p = &k->p;
    for (size_t t = 0; t < p->tasks.count; t++) {
        const origin_record *origin = origin_of(p, t);
        put_node(o, k, t);
        put(o, " [label=\"");
        for (uint32_t i = 0; i < origin->kernel_count; i++) {
            put_label_text(o, p->kernels.names.items[origin->kernels[i]]);
            put(o, "\\n");
        }
        put(o, "task ");
        put_number(o, t);
        put(o, "\"");
        if (!k->tasks[t].first.track)
            put(o, " style=dashed");
        if (k->tasks[t].is_critical)
            put(o, " color=red");
        put(o, "];\n");
    }
    EACH(edge, &p->edges) {
        const task_facts *consumer = &k->tasks[edge->consumer];
        put_node(o, k, edge->producer);
        put(o, " -> ");
        put_node(o, k, edge->consumer);
        if (consumer->is_critical && consumer->path_previous == edge->producer)
            put(o, " [color=red]");
        put(o, ";\n");
    }
}

void put_graph(output *o, const run *r) {
    put(o, "digraph tasks {\nnode [shape=box style=rounded fontname=Helvetica];\n");
    if (r->header.level < 2)
        put(o, "label=\"Dependencies are recorded from level 2.\";\n");
    EACH(k, &r->ranks) {
        if (r->ranks.count > 1)
            put_format(o, "subgraph cluster_%u {\nlabel=\"rank %u\";\n", k->p.header.rank,
                       k->p.header.rank);
        put_rank(o, k);
        put(o, r->ranks.count > 1 ? "}\n" : "");
    }
    put(o, "}\n");
}
